using System;
using System.Linq;
using System.Runtime;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Threading;
using static Checks;

static class Handles
{
    [Test]
    public static void StrongOnesKeepAndFollow() => WithEachCollection(collect =>
    {
        var handles = Apart(() => Enumerable.Range(0, 5000).Select(i => GCHandle.Alloc(new Box(i))).ToArray());
        collect();
        // An old handle gets a young object.
        Apart(() => { for (var i = 0; i < handles.Length; i += 2) handles[i].Target = new Box(i); });
        GC.Collect(0);
        Churn(1 << 20);
        collect();
        for (var i = 0; i < handles.Length; i++)
        {
            Equal(i, ((Box)handles[i].Target!).Value);
            handles[i].Free();
        }
    });

    [Test]
    public static void WeakOnesClearOnlyForTheDead() => WithEachCollection(collect =>
    {
        foreach (var kind in new[] { GCHandleType.Weak, GCHandleType.WeakTrackResurrection })
        {
            var kept = new Box(1);
            var (alive, dead) = (GCHandle.Alloc(kept, kind), Apart(() => GCHandle.Alloc(new Box(2), kind)));
            collect();
            Check(alive.Target == kept && dead.Target == null);
            alive.Free();
            dead.Free();
        }
    });

    [Test]
    public static void AFreedOneKeepsNothing() => WithEachCollection(collect =>
    {
        var (handle, weak) = Apart(() =>
        {
            var box = new Box(1);
            return (GCHandle.Alloc(box), new WeakReference(box));
        });
        collect();
        Check(weak.IsAlive);
        handle.Free();
        GC.Collect();
        Check(!weak.IsAlive);
    });

    [Test]
    public static void AValueLivesAsLongAsItsKey() => WithEachCollection(collect =>
    {
        var (table, first) = (new ConditionalWeakTable<Box, Box>(), new Box(0));
        var (last, cycle) = Apart(() =>
        {
            // Listed backwards, so that each link takes another round.
            var keys = Enumerable.Range(1, 50).Select(i => new Box(i)).Prepend(first).ToArray();
            for (var i = 49; i >= 0; i--) table.Add(keys[i], new Box(-i) { Other = keys[i + 1] });
            var key = new Box(-1);
            table.Add(key, new Box(-2) { Other = key });
            return (new WeakReference(keys[50]), new WeakReference(key));
        });
        collect();
        Check(last.IsAlive && !cycle.IsAlive);
        var link = first;
        for (var i = 1; table.TryGetValue(link, out var value); i++) Equal(i, (link = (Box)value.Other!).Value);
        Equal(50, link.Value);
    });

    [Test]
    public static void AnOldKeyKeepsAYoungValue()
    {
        var key = new Box(1);
        var handle = new DependentHandle(key, null);
        GC.Collect();
        Apart(() => { handle.Dependent = new Box(2); });
        GC.Collect(0);
        Churn(1 << 20);
        Equal(2, ((Box)handle.Dependent!).Value);
        GC.KeepAlive(key);
        handle.Dispose();
    }

    [Test]
    public static void ThreadsShareTheTable() => OnThreads(4, index =>
    {
        var handles = Enumerable.Range(0, 64).Select(i => GCHandle.Alloc(new Box(i))).ToArray();
        for (var step = 0; step < 100_000; step++)
        {
            var i = step * 7 % 64;
            Equal(i, ((Box)handles[i].Target!).Value);
            handles[i].Free();
            handles[i] = GCHandle.Alloc(new Box(i) { Other = new WeakReference(new byte[100]) });
        }
        Array.ForEach(handles, handle => handle.Free());
    });

    sealed unsafe class Wrappers : ComWrappers
    {
        protected override ComInterfaceEntry* ComputeVtables(object obj, CreateComInterfaceFlags flags, out int count)
        {
            count = 0;
            return null;
        }

        protected override object CreateObject(nint externalComObject, CreateObjectFlags flags) => throw new NotSupportedException();

        protected override void ReleaseObjects(System.Collections.IEnumerable objects) => throw new NotSupportedException();
    }

    [Test]
    public static void ACountedOneIsStrongWhileNativeCodeHoldsIt() => WithEachCollection(collect =>
    {
        var (unknown, weak) = Apart(() =>
        {
            var box = new Box(1);
            return (new Wrappers().GetOrCreateComInterfaceForObject(box, CreateComInterfaceFlags.None), new WeakReference(box));
        });
        collect();
        Check(weak.IsAlive);
        Equal(0, Marshal.Release(unknown));
        GC.Collect();
        Check(!weak.IsAlive);
    });

    [Test]
    public static void SyncBlocksFollowTheirObjects() => WithEachCollection(collect =>
    {
        var boxes = Enumerable.Range(0, 2000).Select(i => new Box(i)).ToArray();
        // A hash and a lock together need a sync block.
        var hashes = boxes.Select(RuntimeHelpers.GetHashCode).ToArray();
        Array.ForEach(boxes, Monitor.Enter);
        Apart(() => Enumerable.Range(0, 2000).Select(i => new Box(i)).Sum(box => { lock (box) return box.GetHashCode() & 1; }));
        collect();
        GC.Collect(1);
        GC.WaitForPendingFinalizers();
        collect();
        Check(boxes.Select(RuntimeHelpers.GetHashCode).SequenceEqual(hashes) && boxes.All(Monitor.IsEntered));
        OnThreads(1, _ => Check(!boxes.Any(Monitor.TryEnter)));
        Array.ForEach(boxes, Monitor.Exit);
    });
}
