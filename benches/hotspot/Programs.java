import java.util.Arrays;

/** The workloads persistent, sort, tables, buffers and server of benches/workloads. Usage: Programs NAME */
public final class Programs implements Runnable {
    static final long GOLDEN = 0x9E3779B97F4A7C15L;

    static final class Rec {
        Rec a, b;
        long key;

        Rec(Rec a, Rec b, long key) { this.a = a; this.b = b; this.key = key; }
    }

    static final class Doc {
        byte[] name;
        Doc[] kids;
        long value;
    }

    long p0, p1, p2, p3, p4, p5, p6, p7;
    long state, hash, last, gap;
    long q0, q1, q2, q3, q4, q5, q6, q7;
    Object sink;
    final String name;
    final int scale;

    Programs(String name, int scale, long seed) { this.name = name; this.scale = scale; state = seed; }

    long next() {
        long z = state += GOLDEN;
        z = (z ^ (z >>> 30)) * 0xBF58476D1CE4E5B9L;
        z = (z ^ (z >>> 27)) * 0x94D049BB133111EBL;
        return z ^ (z >>> 31);
    }

    int below(int n) { return (int) (((next() >>> 32) * n) >>> 32); }

    void fold(long value) { hash = (Long.rotateLeft(hash, 23) ^ value) * GOLDEN; }

    void tick() {
        long now = System.nanoTime();
        gap = Math.max(gap, now - last);
        last = now;
    }

    Doc parse(int depth) {
        long value = next();
        byte[] name = new byte[4 + (int) (value & 31)];
        Arrays.fill(name, (byte) value);
        Doc[] kids = null;
        if (depth > 0) {
            kids = new Doc[1 + (int) (value >>> 8 & 7)];
            for (int i = 0; i < kids.length; i++) kids[i] = parse(depth - 1);
        }
        Doc doc = new Doc();
        doc.name = name;
        doc.kids = kids;
        doc.value = value;
        return doc;
    }

    static long weigh(Doc doc) {
        long sum = doc.value + doc.name.length;
        if (doc.kids != null) for (Doc kid : doc.kids) sum += weigh(kid);
        return sum;
    }

    static Object[] assoc(Object[] old, int shift, int index, long key) {
        int at = index >> shift & 15;
        Object child = shift == 0 ? new Rec(null, null, key)
            : assoc(old == null ? null : (Object[]) old[at], shift - 4, index, key);
        Object[] fresh = old == null ? new Object[16] : old.clone();
        fresh[at] = child;
        return fresh;
    }

    void persistent() {
        Object[][] versions = new Object[64][];
        int size = 100_000 * scale;
        for (int n = 0; n < size + 200_000 * scale; n++) {
            int index = n < size ? n : below(size);
            Object node = versions[n % 64] = assoc(versions[(n + 63) % 64], 16, index, next());
            int probe = below(Math.min(size, n + 1));
            for (int shift = 16; shift >= 0; shift -= 4) node = ((Object[]) node)[probe >> shift & 15];
            fold(((Rec) node).key);
            if (n % 500 == 499) tick();
        }
    }

    void merge(Rec[] from, Rec[] to, int width) {
        int len = from.length, i = 0, j = 0, middle = 0, end = 0;
        for (int first = 0; first < len; first += 5000) {
            for (int k = first; k < Math.min(len, first + 5000); k++) {
                if (k == end) { middle = Math.min(len, k + width); end = Math.min(len, k + 2 * width); i = k; j = middle; }
                to[k] = i < middle && (j == end || from[i].key <= from[j].key) ? from[i++] : from[j++];
            }
            tick();
        }
    }

    void sort() {
        int len = 50_000 * scale;
        Rec[] from = new Rec[len];
        for (int i = 0; i < len; i++) { from[i] = new Rec(null, null, next() >>> 1); if (i % 5000 == 4999) tick(); }
        for (int round = 0; round < 8; round++) {
            for (int n = 0; n < len / 10; n++) { from[below(len)] = new Rec(null, null, next() >>> 1); if (n % 2000 == 1999) tick(); }
            Rec[] to = new Rec[len];
            for (int width = 1; width < len; width *= 2) { merge(from, to, width); Rec[] t = from; from = to; to = t; }
            fold(from[len / 3].key);
        }
    }

    void table(int entries) {
        Rec[] table = new Rec[16];
        for (int n = 0; n < entries; n++) {
            if (n == table.length) {
                Rec[] grown = new Rec[2 * n];
                for (Rec entry : table) {
                    while (entry != null) {
                        Rec next = entry.a;
                        int at = (int) entry.key & (2 * n - 1);
                        entry.a = grown[at];
                        grown[at] = entry;
                        entry = next;
                    }
                }
                table = grown;
            }
            long key = next();
            int at = (int) key & (table.length - 1);
            table[at] = new Rec(table[at], null, key);
            if (n % 2000 == 1999) tick();
        }
        tick();
        long x = 0;
        for (int i = 0; i < 100; i++) if (table[i] != null) x ^= table[i].key;
        fold(x);
    }

    void tables() {
        Rec[] ballast = new Rec[200_000 * scale];
        sink = ballast;
        for (int i = 0; i < ballast.length; i++) { ballast[i] = new Rec(null, null, 1); if (i % 5000 == 4999) tick(); }
        for (int n = 0; n < 100 * scale; n++) table(1000 << below(8));
    }

    void buffers() {
        byte[][] kept = new byte[40 * scale][];
        for (int n = 0; n < 2000 * scale; n++) {
            int size = 1024 << below(11);
            size += below(size);
            byte[] buffer = new byte[256];
            Arrays.fill(buffer, (byte) n);
            while (buffer.length < size) {
                byte[] to = Arrays.copyOf(buffer, Math.min(size, 2 * buffer.length));
                System.arraycopy(buffer, 0, to, buffer.length, to.length - buffer.length);
                buffer = to;
            }
            fold(buffer.length + (buffer[size - 1] & 255));
            if (n % 4 == 0) kept[below(kept.length)] = buffer;
            tick();
        }
    }

    void server() {
        Doc[] sessions = new Doc[500 * scale];
        for (int n = 0; n < 5000 * scale; n++) {
            fold(weigh(parse(2)));
            if (n % 4 == 0) sessions[below(sessions.length)] = parse(1);
            if (n % 50 == 49) tick();
        }
    }

    public void run() {
        last = System.nanoTime();
        switch (name) {
            case "persistent" -> persistent();
            case "sort" -> sort();
            case "tables" -> tables();
            case "buffers" -> buffers();
            case "server" -> server();
            default -> throw new IllegalArgumentException(name);
        }
    }

    static String run(String name, int scale) throws InterruptedException {
        int count = name.equals("server") ? 32 : 1;
        Programs[] runs = new Programs[count];
        Thread[] threads = new Thread[count];
        long cpuBefore = Workloads.cpuMillis(), start = System.nanoTime(), hash = 0, gap = 0;
        for (int i = 0; i < count; i++) (threads[i] = new Thread(runs[i] = new Programs(name, scale, i))).start();
        for (int i = 0; i < count; i++) { threads[i].join(); hash ^= runs[i].hash; gap = Math.max(gap, runs[i].gap); }
        return "checksum=" + Long.toUnsignedString(hash) + " wall_ms=" + (System.nanoTime() - start) / 1_000_000
            + " cpu_ms=" + (Workloads.cpuMillis() - cpuBefore) + " max_gap_us=" + gap / 1000;
    }

    public static void main(String[] args) throws InterruptedException {
        run(args[0], 1);
        run(args[0], 1);
        System.gc();
        System.out.println(run(args[0], 10));
    }
}
