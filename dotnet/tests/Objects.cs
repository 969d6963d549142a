using System;
using System.Collections.Generic;
using System.Linq;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Threading;
using static Checks;

static unsafe class Objects
{
    static void CollectInAllWays()
    {
        GC.Collect(0);
        Churn(1 << 20);
        GC.Collect(1);
        Mark();
        GC.Collect();
        Churn(1 << 20);
    }

    [StructLayout(LayoutKind.Explicit)]
    struct Mixed
    {
        [FieldOffset(0)] public long Address;
        [FieldOffset(8)] public Box First;
        [FieldOffset(16)] public long Gap;
        [FieldOffset(24)] public Box Second;
        [FieldOffset(32)] public Box Third;
        [FieldOffset(40)] public byte Last;
    }

    [InlineArray(100)]
    struct Hundred
    {
        Mixed element;
    }

    sealed class Wide
    {
        public Hundred Elements = default;
    }

    static long AddressOf(object target) => Unsafe.As<object, nint>(ref target);

    [Test]
    public static void EachLayoutHasItsSlotsAndNoOthers()
    {
        var (small, large, square, wide) = (new Mixed[10], new Mixed[20_000], new Mixed[7, 9], new Wide());
        var (plain, cube, addresses) = (new Box[5], new Box[2, 3, 4], new List<long>());
        void ForEach(RefAction action)
        {
            foreach (ref var it in small.AsSpan()) action(ref it);
            foreach (ref var it in large.AsSpan()) action(ref it);
            foreach (ref var it in wide.Elements) action(ref it);
            for (var i = 0; i < 63; i++) action(ref square[i / 9, i % 9]);
        }
        // The second time, old objects get young ones.
        for (var round = 0; round < 2; round++)
        {
            addresses.Clear();
            ForEach((ref it) =>
            {
                (it.First, it.Second, it.Third) = (new(addresses.Count), new(1), new(2));
                // It looks like a reference, and must not be updated like one.
                addresses.Add(it.Address = it.Gap = AddressOf(it.First));
            });
            (plain[4], cube[1, 2, 3]) = (new(3), new(4));
            CollectInAllWays();
            var index = 0;
            ForEach((ref it) => Equal((index, 1, 2, addresses[index], addresses[index++]),
                (it.First.Value, it.Second.Value, it.Third.Value, it.Address, it.Gap)));
            Equal((3, 4), (plain[4].Value, cube[1, 2, 3].Value));
        }
    }

    delegate void RefAction(ref Mixed element);

    [Test]
    public static void NewObjectsAreZero()
    {
        foreach (var size in new[] { 0, 1, 100, 5000, 40_000, 84_000, 90_000, 140_000, 300_000, 3_000_000 })
        {
            for (var left = 20_000_000; left > 0; left -= size + 5000)
            {
                var bytes = GC.AllocateArray<byte>(size, pinned: left % 3 == 0);
                Check(!bytes.AsSpan().ContainsAnyExcept((byte)0));
                Array.Fill(bytes, (byte)0xff);
                Array.Fill(GC.AllocateUninitializedArray<byte>(size), (byte)0xff);
            }
        }
    }

    [Test]
    public static void AnInteriorPointerAloneKeepsItsObject()
    {
        foreach (var length in new[] { 1, 3, 1000, 100_000 })
        {
            var array = Apart(() => Enumerable.Range(1, length).Select(i => (long)i).ToArray().AsMemory());
            ref var end = ref Unsafe.Add(ref array.Span[0], length);
            ref var field = ref Apart(() => new Box(9)).Value;
            array = default;
            CollectInAllWays();
            Equal((length, 1, 9), (Unsafe.Add(ref end, -1), Unsafe.Add(ref end, -length), field));
        }
    }

    [Test]
    public static void WhatIsPinnedStays()
    {
        var (byHandle, byStack, inHeap) = (new byte[100], new byte[100], GC.AllocateArray<Box>(10, pinned: true));
        var handle = GCHandle.Alloc(byHandle, GCHandleType.Pinned);
        var (first, third) = (handle.AddrOfPinnedObject(), AddressOf(inHeap));
        inHeap[9] = new Box(5);
        fixed (byte* second = &byStack[50])
        {
            CollectInAllWays();
            (*(byte*)first, *second) = (1, 2);
            Within(2, 1000, GC.GetGCMemoryInfo(GCKind.FullBlocking).PinnedObjectsCount);
        }
        Equal((1, 2, third, 5L), ((int)byHandle[0], (int)byStack[50], AddressOf(inHeap), inHeap[9].Value));
        Equal(2, GC.GetGeneration(inHeap));
        handle.Free();
    }

    [Test]
    public static void ThePinnedHeapIsCollected()
    {
        var weak = Apart(() => new WeakReference(GC.AllocateArray<byte>(100, pinned: true)));
        Mark();
        Check(!weak.IsAlive);
    }

    [Test]
    public static void FrozenObjectsLiveForEver()
    {
        var (text, type) = (new WeakReference("a literal"), new WeakReference(typeof(Wide)));
        lock (typeof(Wide)) _ = RuntimeHelpers.GetHashCode(typeof(Wide));
        CollectInAllWays();
        Check(text.IsAlive && type.IsAlive);
        Equal(int.MaxValue, GC.GetGeneration(text.Target!));
    }

    [ThreadStatic] static Box? own;

    static class Statics<T>
    {
        public static Box? Box;
        public static long Number;
    }

    [Test]
    public static void StaticsAreRoots() => OnThreads(2, index =>
    {
        Apart(() => { (own, Statics<Wide>.Box, Statics<Wide>.Number) = (new Box(index), new Box(8), 9); });
        CollectInAllWays();
        Equal((index, 8, 9), (own!.Value, Statics<Wide>.Box!.Value, Statics<Wide>.Number));
    });

    sealed class Node(long key, int size)
    {
        public readonly long Key = key;
        public readonly long[] Payload = [.. Enumerable.Repeat(key, size)];
        public readonly Node?[] Edges = new Node?[4];
        public readonly long[] EdgeKeys = new long[4];
    }

    /// <summary>Moves the only references to old objects about, by single and bulk stores, while marks run.</summary>
    [Test]
    public static void NoStoreHidesAnObject() => OnThreads(3, seed =>
    {
        var random = new Random(seed);
        Node Make() => new(random.NextInt64(), random.Next(2000) == 0 ? 20_000 : random.Next(12));
        // The verifier reads the whole heap twice in each pause.
        var scale = Environment.GetEnvironmentVariable("COPPICE_VERIFY") == null ? 20 : 1;
        var nodes = Enumerable.Range(0, 1000 * scale).Select(_ => Make()).ToArray();
        for (var step = 0; step < 30_000 * scale; step++)
        {
            var (at, from, to) = (random.Next(nodes.Length), random.Next(4), random.Next(4));
            var (node, other) = (nodes[at], nodes[random.Next(nodes.Length)]);
            if (node.Edges[from] is { } target)
            {
                Equal(node.EdgeKeys[from], target.Key);
                Check(!target.Payload.AsSpan().ContainsAnyExcept(target.Key));
                node.Edges[from] = null;
                (other.Edges[to], other.EdgeKeys[to]) = (target, target.Key);
            }
            else if (step % 4 == 0)
            {
                nodes[at] = Make();
            }
            else
            {
                node.EdgeKeys[from] = (node.Edges[from] = Make()).Key;
            }
            if (step % 5000 == 0) Array.Reverse(nodes, at / 2, nodes.Length / 4);
            if (step % 7000 == 0) Array.Copy(nodes, at / 2, nodes, at / 3, 100);
            if (step % (5000 * scale) == 0) GC.Collect(2, GCCollectionMode.Forced, blocking: false);
        }
    });

    [Test]
    public static void ThreadsComeAndGo()
    {
        var boxes = new Box[400];
        for (var round = 0; round < boxes.Length; round += 8)
        {
            OnThreads(8, index =>
            {
                boxes[round + index] = new Box(round + index);
                Churn(50_000 * index);
            });
        }
        CollectInAllWays();
        Check(boxes.Select(box => (int)box.Value).SequenceEqual(Enumerable.Range(0, boxes.Length)));
    }
}
