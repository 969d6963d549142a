import java.util.Arrays;
import java.util.concurrent.atomic.AtomicLongArray;

/**
 * The workloads trees, splay, lru, list and queue of benches/workloads.
 *
 * <pre>
 * javac -d out Workloads.java
 * java -Xms400m -Xmx400m -cp out Workloads trees [--threads N] [--quick] [--warmups N]
 * </pre>
 *
 * The heap limit is set on the command line. docs/performance.md gives one for each workload.
 */
public final class Workloads {
    static final long GOLDEN = 0x9E3779B97F4A7C15L;

    static long mix(long h, long x) {
        return (Long.rotateLeft(h, 23) ^ x) * GOLDEN;
    }

    static final class Node {
        Node left, right;
        long val;

        Node(Node left, Node right, long val) {
            this.left = left;
            this.right = right;
            this.val = val;
        }
    }

    static final class SplayNode {
        SplayNode left, right;
        Node payload;
        long key;
    }

    static final class Entry {
        Entry next;
        byte[] value;
        long key;
    }

    static final class Request {
        byte[] header, response;
        long key;
    }

    static final class Cell {
        Cell next;
        long val;

        Cell(Cell next, long val) {
            this.next = next;
            this.val = val;
        }
    }

    static final class Message {
        byte[] body;
        long seq;
    }

    /** The state of one mutator thread. */
    abstract static class Mutator implements Runnable {
        // Padding keeps two mutators' hot fields on different cache lines.
        long p0, p1, p2, p3, p4, p5, p6, p7;
        long state, h, last;
        long q0, q1, q2, q3, q4, q5, q6, q7;
        final long[] gaps = new long[1 << 16];
        int gapCount;
        /** Short-lived objects are stored here, so that escape analysis cannot remove them. */
        Object sink;

        Mutator(long seed) {
            state = seed;
        }

        final long next() {
            long z = state += GOLDEN;
            z = (z ^ (z >>> 30)) * 0xBF58476D1CE4E5B9L;
            z = (z ^ (z >>> 27)) * 0x94D049BB133111EBL;
            return z ^ (z >>> 31);
        }

        final int below(int n) {
            return (int) (((next() >>> 32) * n) >>> 32);
        }

        final void startGaps() {
            last = System.nanoTime();
        }

        final void tick() {
            long now = System.nanoTime();
            gaps[gapCount++] = now - last;
            last = now;
        }

        final Node bottomUp(int d, long v) {
            if (d == 0) return new Node(null, null, v);
            if (d == 14) tick();
            Node left = bottomUp(d - 1, 2 * v);
            Node right = bottomUp(d - 1, 2 * v + 1);
            return new Node(left, right, v);
        }

        final void populate(Node n, int d) {
            if (d == 0) return;
            if (d == 14) tick();
            n.left = new Node(null, null, 2 * n.val);
            n.right = new Node(null, null, 2 * n.val + 1);
            populate(n.left, d - 1);
            populate(n.right, d - 1);
        }

        final Node topDown(int d, long v) {
            Node n = new Node(null, null, v);
            populate(n, d);
            return n;
        }

        final long check(Node n, int d) {
            if (n.left == null) return n.val;
            if (d == 14) tick();
            return n.val + 3 * check(n.left, d - 1) + 5 * check(n.right, d - 1);
        }
    }

    static final class Trees extends Mutator {
        final int longDepth, arrayLen, maxDepth, work;

        Trees(long seed, boolean quick) {
            super(seed);
            longDepth = quick ? 16 : 20;
            arrayLen = quick ? 1 << 18 : 1 << 22;
            maxDepth = quick ? 16 : 18;
            work = quick ? 18 : 22;
        }

        void pair(int d) {
            Node t = topDown(d, next());
            sink = t;
            h = mix(h, check(t, d));
            sink = null;
            t = bottomUp(d, next());
            sink = t;
            h = mix(h, check(t, d));
            sink = null;
        }

        void fill(long[] a, int from) {
            for (int i = from; i < from + 32768; i++) a[i] = next();
        }

        void fold(long[] a, int from) {
            for (int i = from; i < from + 32768; i++) h = mix(h, a[i]);
        }

        void batch(int d) {
            for (int i = d < 14 ? 1 << (14 - d) : 1; i > 0; i--) pair(d);
        }

        public void run() {
            long[] a = new long[arrayLen];
            startGaps();
            for (int i = 0; i < arrayLen; i += 32768) { fill(a, i); tick(); }
            Node longLived = topDown(longDepth, next());
            for (int d = 4; d <= maxDepth; d += 2) {
                for (int b = 1 << (work - Math.max(d, 14)); b > 0; b--) { batch(d); tick(); }
            }
            h = mix(h, check(longLived, longDepth));
            for (int i = 0; i < arrayLen; i += 32768) { fold(a, i); tick(); }
        }
    }

    static final class Splay extends Mutator {
        final int size, ops;
        SplayNode root;
        long[] keys;

        Splay(boolean quick) {
            super(2);
            size = quick ? 10_000 : 100_000;
            ops = quick ? 40_000 : 400_000;
        }

        static SplayNode splay(SplayNode t, long key) {
            SplayNode lHead = null, lTail = null, rHead = null, rTail = null;
            while (key != t.key) {
                if (key < t.key) {
                    SplayNode c = t.left;
                    if (c == null) break;
                    if (key < c.key) {
                        t.left = c.right;
                        c.right = t;
                        t = c;
                        if (t.left == null) break;
                    }
                    if (rTail == null) rHead = t; else rTail.left = t;
                    rTail = t;
                    t = t.left;
                } else {
                    SplayNode c = t.right;
                    if (c == null) break;
                    if (key > c.key) {
                        t.right = c.left;
                        c.left = t;
                        t = c;
                        if (t.right == null) break;
                    }
                    if (lTail == null) lHead = t; else lTail.right = t;
                    lTail = t;
                    t = t.right;
                }
            }
            if (lTail != null) { lTail.right = t.left; t.left = lHead; }
            if (rTail != null) { rTail.left = t.right; t.right = rHead; }
            return t;
        }

        void insert(int i) {
            long key = keys[i] = next();
            Node payload = bottomUp(4, key);
            SplayNode n = new SplayNode();
            n.key = key;
            n.payload = payload;
            if (root != null) {
                SplayNode t = splay(root, key);
                if (key < t.key) { n.left = t.left; n.right = t; t.left = null; }
                else { n.right = t.right; n.left = t; t.right = null; }
            }
            root = n;
        }

        void replace() {
            int i = below(size);
            SplayNode t = splay(root, keys[i]);
            if (t.left == null) {
                root = t.right;
            } else {
                root = splay(t.left, t.key);
                root.right = t.right;
            }
            h = mix(mix(h, check(t.payload, 4)), root.key);
            insert(i);
        }

        public void run() {
            keys = new long[size];
            startGaps();
            for (int i = 0; i < size; i++) { insert(i); if (i % 100 == 99) tick(); }
            for (int i = 0; i < ops; i++) { replace(); if (i % 100 == 99) tick(); }
        }
    }

    static final class Lru extends Mutator {
        final int slots, size, requests;
        Entry[] table;
        long[] keys;

        Lru(boolean quick) {
            super(3);
            slots = quick ? 1 << 18 : 1 << 22;
            size = quick ? 100_000 : 1_500_000;
            requests = quick ? 200_000 : 4_000_000;
        }

        void insert(int i) {
            long key = keys[i] = next();
            long r = next();
            int base = 16 << Math.min((int) r & 7, (int) (r >>> 3) & 7);
            byte[] value = new byte[base + ((int) (r >>> 8) & (base - 1))];
            Arrays.fill(value, (byte) (r >>> 56));
            int slot = (int) key & (slots - 1);
            Entry e = new Entry();
            e.next = table[slot];
            e.value = value;
            e.key = key;
            table[slot] = e;
        }

        void request(int n) {
            int i = below(size);
            long key = keys[i];
            byte[] header = new byte[64];
            Arrays.fill(header, (byte) n);
            Request q = new Request();
            q.header = header;
            q.key = key;
            sink = q;
            int slot = (int) key & (slots - 1);
            Entry prev = null, e = table[slot];
            while (e.key != key) { prev = e; e = e.next; }
            if ((n & 1) == 0) {
                byte[] r = q.response = e.value.clone();
                h = mix(h, ((long) r.length << 16) + ((r[0] & 255) << 8) + (r[r.length - 1] & 255));
            } else {
                if (prev == null) table[slot] = e.next; else prev.next = e.next;
                insert(i);
            }
            h = mix(h, q.key + (q.header[n & 63] & 255));
        }

        public void run() {
            table = new Entry[slots];
            keys = new long[size];
            startGaps();
            for (int i = 0; i < size; i++) { insert(i); if (i % 500 == 499) tick(); }
            for (int n = 0; n < requests; n++) { request(n); if (n % 500 == 499) tick(); }
        }
    }

    static final class LongList extends Mutator {
        final int length, rounds;

        LongList(boolean quick) {
            super(4);
            length = quick ? 500_000 : 10_000_000;
            rounds = quick ? 150_000 : 2_500_000;
        }

        Cell prepend(Cell head) {
            for (int i = 0; i < 10_000; i++) head = new Cell(head, next());
            return head;
        }

        void round() {
            long v = next(), sum = 0;
            Cell c = null;
            for (int i = 0; i < 100; i++) c = new Cell(c, v + i);
            sink = c;
            for (; c != null; c = c.next) sum += c.val;
            h = mix(h, sum);
        }

        Cell fold(Cell c) {
            for (int i = 0; i < 10_000; i++, c = c.next) h = mix(h, c.val);
            return c;
        }

        public void run() {
            startGaps();
            Cell head = null;
            for (int i = 0; i < length; i += 10_000) { head = prepend(head); tick(); }
            for (int i = 0; i < rounds; i++) { round(); if (i % 500 == 499) tick(); }
            while (head != null) { head = fold(head); tick(); }
        }
    }

    static final int RING = 1024, BATCH = 64, PRODUCED = 16, CONSUMED = 48;

    static final class Channel {
        final Message[] ring = new Message[RING];
        final AtomicLongArray counts = new AtomicLongArray(64);
        final int window, messages;

        Channel(boolean quick) {
            window = quick ? 10_000 : 200_000;
            messages = quick ? 204_800 : 4_096_000;
        }
    }

    static final class Producer extends Mutator {
        final Channel ch;

        Producer(Channel ch) {
            super(5);
            this.ch = ch;
        }

        void batch(int from) {
            while (from + BATCH - ch.counts.getAcquire(CONSUMED) > RING) Thread.yield();
            for (int s = from; s < from + BATCH; s++) {
                byte[] body = new byte[1024];
                Arrays.fill(body, (byte) next());
                Message m = new Message();
                m.body = body;
                m.seq = s;
                ch.ring[s & (RING - 1)] = m;
            }
            ch.counts.setRelease(PRODUCED, from + BATCH);
        }

        public void run() {
            startGaps();
            for (int s = 0; s < ch.messages; s += BATCH) { batch(s); if (s % 512 == 448) tick(); }
        }
    }

    static final class Consumer extends Mutator {
        final Channel ch;
        Message[] window;

        Consumer(Channel ch) {
            super(0);
            this.ch = ch;
        }

        static long digest(Message m) {
            return (m.seq << 8) + (m.body[(int) m.seq & 1023] & 255);
        }

        void batch(int from) {
            while (ch.counts.getAcquire(PRODUCED) < from + BATCH) Thread.yield();
            for (int s = from; s < from + BATCH; s++) {
                Message m = ch.ring[s & (RING - 1)];
                ch.ring[s & (RING - 1)] = null;
                h = mix(h, digest(m));
                int w = s % ch.window;
                if (window[w] != null) h = mix(h, digest(window[w]));
                window[w] = m;
            }
            ch.counts.setRelease(CONSUMED, from + BATCH);
        }

        public void run() {
            window = new Message[ch.window];
            startGaps();
            for (int s = 0; s < ch.messages; s += BATCH) { batch(s); if (s % 512 == 448) tick(); }
        }
    }

    static Mutator[] mutators(String name, int threads, boolean quick) {
        switch (name) {
            case "trees":
                Mutator[] ms = new Mutator[threads];
                for (int i = 0; i < threads; i++) ms[i] = new Trees(100 + i, quick);
                return ms;
            case "splay": return new Mutator[] {new Splay(quick)};
            case "lru": return new Mutator[] {new Lru(quick)};
            case "list": return new Mutator[] {new LongList(quick)};
            case "queue":
                Channel ch = new Channel(quick);
                return new Mutator[] {new Producer(ch), new Consumer(ch)};
            default: throw new IllegalArgumentException("unknown workload: " + name);
        }
    }

    static long cpuMillis() {
        return ProcessHandle.current().info().totalCpuDuration().orElseThrow().toMillis();
    }

    static String run(String name, int threads, boolean quick) throws InterruptedException {
        Mutator[] ms = mutators(name, threads, quick);
        Thread[] ts = new Thread[ms.length];
        long cpuBefore = cpuMillis(), start = System.nanoTime();
        for (int i = 1; i < ms.length; i++) (ts[i] = new Thread(ms[i])).start();
        ms[0].run();
        for (int i = 1; i < ms.length; i++) ts[i].join();
        long wall = System.nanoTime() - start, cpu = cpuMillis() - cpuBefore;
        long checksum = 0;
        long[] gaps = new long[0];
        for (Mutator m : ms) {
            checksum = mix(checksum, m.h);
            gaps = Arrays.copyOf(gaps, gaps.length + m.gapCount);
            System.arraycopy(m.gaps, 0, gaps, gaps.length - m.gapCount, m.gapCount);
        }
        Arrays.sort(gaps);
        return "workload=" + name + " threads=" + ms.length
            + " checksum=" + Long.toUnsignedString(checksum) + " wall_ms=" + wall / 1_000_000 + " cpu_ms=" + cpu
            + " max_gap_us=" + gaps[gaps.length - 1] / 1000
            + " p99_gap_us=" + gaps[(int) (gaps.length * 99L / 100)] / 1000;
    }

    public static void main(String[] args) throws InterruptedException {
        if (args.length == 0) {
            System.err.println("usage: Workloads trees|splay|lru|list|queue [--threads N] [--quick] [--warmups N]");
            System.exit(2);
        }
        Thread.setDefaultUncaughtExceptionHandler((t, e) -> {
            try { e.printStackTrace(); } finally { Runtime.getRuntime().halt(1); }
        });
        int threads = 1, warmups = 2;
        boolean quick = false;
        for (int i = 1; i < args.length; i++) {
            switch (args[i]) {
                case "--quick": quick = true; break;
                case "--threads": threads = Integer.parseInt(args[++i]); break;
                case "--warmups": warmups = Integer.parseInt(args[++i]); break;
                default: throw new IllegalArgumentException("unknown option: " + args[i]);
            }
        }
        for (int i = 0; i < warmups; i++) run(args[0], threads, true);
        System.gc();
        System.out.println(run(args[0], threads, quick));
    }
}
