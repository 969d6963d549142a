// The single-threaded workloads of benches/workloads, with the same checksums. Usage: Workloads NAME

using System;
using System.Diagnostics;

Func<bool, Workload> make = args[0] switch
{
    "trees" => quick => new Trees(quick),
    "splay" => quick => new Splay(quick),
    "lru" => quick => new Lru(quick),
    "list" => quick => new LongList(quick),
    _ => throw new ArgumentException($"there is no workload {args[0]}"),
};
// These have the code compiled.
make(true).Run();
make(true).Run();
GC.Collect();
Console.WriteLine("warm");
var (workload, clock) = (make(false), Stopwatch.StartNew());
workload.Run();
Console.WriteLine($"{workload.Checksum} {clock.Elapsed.TotalSeconds}");

sealed class Node(Node? left, Node? right, long value)
{
    public Node? Left = left, Right = right;
    public readonly long Value = value;

    public static Node BottomUp(int depth, long value) =>
        depth == 0 ? new(null, null, value) : new(BottomUp(depth - 1, 2 * value), BottomUp(depth - 1, 2 * value + 1), value);

    public Node Populate(int depth)
    {
        if (depth > 0)
        {
            (Left, Right) = (new(null, null, 2 * Value), new(null, null, 2 * Value + 1));
            Left.Populate(depth - 1);
            Right.Populate(depth - 1);
        }
        return this;
    }

    public long Check() => Left == null ? Value : Value + 3 * Left.Check() + 5 * Right!.Check();
}

abstract class Workload(ulong seed)
{
    const ulong Golden = 0x9E3779B97F4A7C15;
    ulong state = seed, hash;

    /// <summary>Short-lived objects are stored here, so that the compiler cannot do without them.</summary>
    protected object? Sink;

    public ulong Checksum => hash * Golden;

    public abstract void Run();

    protected void Mix(long value) => hash = (ulong.RotateLeft(hash, 23) ^ (ulong)value) * Golden;

    /// <summary>SplitMix64.</summary>
    protected long Next()
    {
        var bits = state += Golden;
        bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
        bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
        return (long)(bits ^ bits >> 31);
    }

    protected int Below(int end) => (int)((Next() >>> 32) * end >>> 32);
}

sealed class Trees(bool quick) : Workload(100)
{
    void Use(Node tree)
    {
        Sink = tree;
        Mix(tree.Check());
        Sink = null;
    }

    void Pair(int depth)
    {
        Use(new Node(null, null, Next()).Populate(depth));
        Use(Node.BottomUp(depth, Next()));
    }

    public override void Run()
    {
        var numbers = new long[quick ? 1 << 18 : 1 << 22];
        foreach (ref var number in numbers.AsSpan()) number = Next();
        var longLived = new Node(null, null, Next()).Populate(quick ? 16 : 20);
        for (var depth = 4; depth <= (quick ? 16 : 18); depth += 2)
        {
            for (var left = 1 << ((quick ? 18 : 22) - depth); left > 0; left--) Pair(depth);
        }
        Mix(longLived.Check());
        foreach (var number in numbers) Mix(number);
    }
}

sealed class Splay(bool quick) : Workload(2)
{
    sealed class Entry(long key, Node payload)
    {
        public Entry? Left, Right;
        public readonly Node Payload = payload;
        public readonly long Key = key;
    }

    readonly long[] keys = new long[quick ? 10_000 : 100_000];
    Entry? root;

    /// <summary>Sleator and Tarjan's top-down splay.</summary>
    static Entry Raise(Entry top, long key)
    {
        Entry? smaller = null, larger = null;
        ref Entry? afterSmaller = ref smaller, beforeLarger = ref larger;
        while (key != top.Key && (key < top.Key ? top.Left : top.Right) is { } child)
        {
            if (key < top.Key)
            {
                if (key < child.Key) (top.Left, child.Right, top) = (child.Right, top, child);
                if (top.Left is not { } next) break;
                beforeLarger = top;
                beforeLarger = ref top.Left;
                top = next;
            }
            else
            {
                if (key > child.Key) (top.Right, child.Left, top) = (child.Left, top, child);
                if (top.Right is not { } next) break;
                afterSmaller = top;
                afterSmaller = ref top.Right;
                top = next;
            }
        }
        (afterSmaller, beforeLarger) = (top.Left, top.Right);
        (top.Left, top.Right) = (smaller, larger);
        return top;
    }

    void Insert(int index)
    {
        var key = keys[index] = Next();
        var entry = new Entry(key, Node.BottomUp(4, key));
        if (root != null)
        {
            var top = Raise(root, key);
            if (key < top.Key) (entry.Left, entry.Right, top.Left) = (top.Left, top, null);
            else (entry.Right, entry.Left, top.Right) = (top.Right, top, null);
        }
        root = entry;
    }

    void Replace(int index)
    {
        var old = Raise(root!, keys[index]);
        root = old.Left == null ? old.Right! : Raise(old.Left, old.Key);
        if (old.Left != null) root.Right = old.Right;
        Mix(old.Payload.Check());
        Mix(root.Key);
        Insert(index);
    }

    public override void Run()
    {
        for (var index = 0; index < keys.Length; index++) Insert(index);
        for (var left = 4 * keys.Length; left > 0; left--) Replace(Below(keys.Length));
    }
}

sealed class Lru(bool quick) : Workload(3)
{
    sealed class Entry(long key, byte[] value, Entry? next)
    {
        public Entry? Next = next;
        public readonly byte[] Value = value;
        public readonly long Key = key;
    }

    sealed class Request(long key, byte[] header)
    {
        public readonly byte[] Header = header;
        public byte[]? Response;
        public readonly long Key = key;
    }

    readonly Entry?[] table = new Entry?[quick ? 1 << 18 : 1 << 22];
    readonly long[] keys = new long[quick ? 100_000 : 1_500_000];

    static byte[] Filled(int length, long value)
    {
        var bytes = new byte[length];
        Array.Fill(bytes, (byte)value);
        return bytes;
    }

    ref Entry? Bucket(long key) => ref table[key & (table.Length - 1)];

    void Insert(int index)
    {
        var (key, bits) = (keys[index] = Next(), Next());
        var least = 16 << (int)Math.Min(bits & 7, bits >>> 3 & 7);
        Bucket(key) = new Entry(key, Filled(least + (int)(bits >>> 8 & (least - 1)), bits >>> 56), Bucket(key));
    }

    void Serve(int number)
    {
        var index = Below(keys.Length);
        var request = new Request(keys[index], Filled(64, number));
        Sink = request;
        ref var link = ref Bucket(request.Key);
        while (link!.Key != request.Key) link = ref link.Next;
        if (number % 2 == 0)
        {
            var response = request.Response = (byte[])link.Value.Clone();
            Mix(((long)response.Length << 16) + (response[0] << 8) + response[^1]);
        }
        else
        {
            link = link.Next;
            Insert(index);
        }
        Mix(request.Key + request.Header[number % 64]);
    }

    public override void Run()
    {
        for (var index = 0; index < keys.Length; index++) Insert(index);
        for (var number = 0; number < (quick ? 200_000 : 4_000_000); number++) Serve(number);
    }
}

sealed class LongList(bool quick) : Workload(4)
{
    sealed class Cell(Cell? next, long value)
    {
        public readonly Cell? Next = next;
        public readonly long Value = value;
    }

    void Round()
    {
        var (first, sum) = (Next(), 0L);
        Cell? cell = null;
        for (var index = 0; index < 100; index++) cell = new Cell(cell, first + index);
        for (Sink = cell; cell != null; cell = cell.Next) sum += cell.Value;
        Mix(sum);
    }

    public override void Run()
    {
        Cell? head = null;
        for (var left = quick ? 500_000 : 10_000_000; left > 0; left--) head = new Cell(head, Next());
        for (var left = quick ? 150_000 : 2_500_000; left > 0; left--) Round();
        for (; head != null; head = head.Next) Mix(head.Value);
    }
}
