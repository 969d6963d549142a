using System;
using System.Collections.Concurrent;
using System.Linq;
using System.Runtime.ConstrainedExecution;
using System.Threading;
using static Checks;

static class Finalizers
{
    sealed class Ordinary(Action<Ordinary> finalize)
    {
        public readonly Box Box = new(42);

        ~Ordinary() => finalize(this);
    }

    sealed class Critical(Action finalize) : CriticalFinalizerObject
    {
        ~Critical() => finalize();
    }

    [Test]
    public static void EachRunsOnceAndOnlyForTheDead() => WithEachCollection(collect =>
    {
        var (sum, early) = (0L, 0);
        var kept = new Ordinary(_ => early++);
        Apart(() => { for (var i = 0; i < 3000; i++) _ = new Ordinary(it => sum += it.Box.Value); });
        for (var round = 0; round < 2; round++)
        {
            collect();
            GC.WaitForPendingFinalizers();
            Equal((3000 * 42, 0), (sum, early));
        }
        GC.KeepAlive(kept);
    });

    [Test]
    public static void SuppressingAndRegisteringAreCounted() => WithEachCollection(collect =>
    {
        var runs = new int[3];
        Apart(() =>
        {
            var all = Enumerable.Range(0, 3).Select(i => new Ordinary(_ => runs[i]++)).ToArray();
            GC.SuppressFinalize(all[0]);
            GC.SuppressFinalize(all[1]);
            GC.ReRegisterForFinalize(all[1]);
            GC.ReRegisterForFinalize(all[2]);
        });
        collect();
        GC.WaitForPendingFinalizers();
        Equal("0 1 2", string.Join(' ', runs));
    });

    [Test]
    public static void CriticalOnesRunLast() => WithEachCollection(collect =>
    {
        var order = new ConcurrentQueue<bool>();
        // They die together.
        Apart(() => GC.KeepAlive(Enumerable.Range(0, 200)
            .Select(i => i % 2 == 0 ? new Critical(() => order.Enqueue(true)) : (object)new Ordinary(_ => order.Enqueue(false)))
            .ToArray()));
        collect();
        GC.WaitForPendingFinalizers();
        Check(order.SequenceEqual(Enumerable.Range(0, 200).Select(i => i >= 100)));
    });

    [Test]
    public static void AResurrectedObjectKeepsOnlyItsLongWeakReferences() => WithEachCollection(collect =>
    {
        var (revived, table) = (new Box(0), new System.Runtime.CompilerServices.ConditionalWeakTable<Ordinary, Box>());
        var (@short, @long) = Apart(() =>
        {
            var doomed = new Ordinary(it => revived.Other = it);
            table.Add(doomed, new Box(7));
            return (new WeakReference(doomed), new WeakReference(doomed, trackResurrection: true));
        });
        collect();
        GC.WaitForPendingFinalizers();
        collect();
        Apart(() =>
        {
            var back = (Ordinary)revived.Other!;
            Check(!@short.IsAlive && @long.Target == back && back.Box.Value == 42);
            Check(table.TryGetValue(back, out var value) && value.Value == 7);
            revived.Other = null;
        });
        GC.Collect();
        Check(!@long.IsAlive);
    });

    [Test]
    public static void TheQueueIsARoot()
    {
        using var go = new ManualResetEventSlim();
        var sum = 0L;
        Apart(() => { for (var i = 0; i < 1000; i++) _ = new Ordinary(it => { go.Wait(); sum += it.Box.Value; }); });
        try
        {
            GC.Collect(0);
            Churn(1 << 20);
            GC.Collect(1);
            Mark();
            GC.Collect();
            Within(999, 2000, GC.GetGCMemoryInfo(GCKind.FullBlocking).FinalizationPendingCount);
        }
        finally
        {
            go.Set();
        }
        GC.WaitForPendingFinalizers();
        Equal(42_000, sum);
    }
}
