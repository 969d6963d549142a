using System;
using System.Collections.Generic;
using System.Linq;
using System.Reflection;
using System.Runtime;
using System.Threading;
using static Checks;

static class SystemGC
{
    const long MiB = 1 << 20;

    static (int, int, int) Counts() => (GC.CollectionCount(0), GC.CollectionCount(1), GC.CollectionCount(2));

    [Test(NeedsQuiet = true)]
    public static void GenerationsRiseWithEachSurvival()
    {
        foreach (var (collections, expected) in new[] { ("0 0 1 1", "1 1 2 2"), ("2 2 2", "1 2 2"), ("1 1", "1 2"), ("2 0 1", "1 1 2"), ("0 2", "1 2") })
        {
            GC.Collect();
            var box = new Box(0);
            Equal(0, GC.GetGeneration(box));
            Equal(expected, string.Join(' ', collections.Split().Select(generation =>
            {
                GC.Collect(int.Parse(generation));
                return GC.GetGeneration(box);
            })));
        }
        Equal((2, 2), (GC.MaxGeneration, GC.GetGeneration(new byte[85_000])));
    }

    [Test(NeedsQuiet = true)]
    public static void ACollectionFindsTheDeadOfItsGeneration()
    {
        foreach (var first in new[] { 0, 2 })
        {
            var holder = new Box(0);
            var weak = Apart(() => new WeakReference(holder.Other = new Box(1)));
            GC.Collect(first);
            holder.Other = null;
            GC.Collect(1);
            Check(!weak.IsAlive);
        }
    }

    [Test(NeedsQuiet = true)]
    public static void ACollectionCountsForTheYoungerGenerationsToo()
    {
        GC.Collect();
        var (zero, one, two) = Counts();
        GC.Collect(0);
        Equal((zero + 1, one, two), Counts());
        GC.Collect(1);
        Equal((zero + 2, one + 1, two), Counts());
        GC.Collect();
        GC.Collect(2, GCCollectionMode.Optimized);
        Equal((zero + 3, one + 2, two + 1), Counts());
        GC.Collect(2, GCCollectionMode.Forced, blocking: false);
        Equal((zero + 4, one + 3, two + 2), Counts());
    }

    [Test(NeedsQuiet = true)]
    public static void TotalMemoryIsExact()
    {
        foreach (var (count, size) in new[] { (1000, 1000), (30, 100_000), (10, 200_000), (1, 5_000_000) })
        {
            var holder = new Box(0);
            void Fill() => holder.Other = Enumerable.Range(0, count).Select(_ => new byte[size]).ToArray();
            // The first call makes the runtime allocate too.
            Apart(Fill);
            holder.Other = null;
            var before = GC.GetTotalMemory(true);
            Apart(Fill);
            var bytes = count * (size + 32L);
            Within(bytes - 4096, bytes + 16_384, GC.GetTotalMemory(false) - before);
            Within(bytes - 4096, bytes + 4096, GC.GetTotalMemory(true) - before);
            holder.Other = null;
            Within(-4096, 4096, GC.GetTotalMemory(true) - before);
        }
    }

    [Test]
    public static void AllocatedBytesAreExact()
    {
        var (own, all) = (GC.GetAllocatedBytesForCurrentThread(), GC.GetTotalAllocatedBytes(precise: true));
        Churn(20 * MiB);
        GC.Collect();
        Sink = new byte[1_000_000];
        Sink = GC.AllocateArray<byte>(1000, pinned: true);
        var bytes = 20 * MiB + 1_000_024 + 1024;
        Equal(bytes, GC.GetAllocatedBytesForCurrentThread() - own);
        OnThreads(20, _ => Churn(MiB + 1024));
        Within(0, 100_000, GC.GetTotalAllocatedBytes(precise: true) - all - bytes - 20 * (MiB + 1024));
    }

    [Test(NeedsQuiet = true)]
    public static void MemoryInfoDescribesTheLastCollectionOfEachKind()
    {
        var kept = Enumerable.Range(0, 10_000).Select(_ => new byte[1000]).ToArray();
        Mark();
        var paused = GC.GetTotalPauseDuration();
        GC.Collect();
        var total = GC.GetTotalMemory(false);
        GC.Collect(0);
        var (young, full, mark) = (GC.GetGCMemoryInfo(GCKind.Ephemeral), GC.GetGCMemoryInfo(GCKind.FullBlocking), GC.GetGCMemoryInfo(GCKind.Background));
        Equal((GC.CollectionCount(0), young.Index, young.Index - 1), (young.Index, GC.GetGCMemoryInfo().Index, full.Index));
        Equal((0, 2, 2), (young.Generation, full.Generation, mark.Generation));
        Check(mark.Concurrent && !mark.Compacted && !full.Concurrent && full.Compacted && mark.Index < full.Index);
        Check(mark.PauseDurations[1] > TimeSpan.Zero && full.PauseDurations[1] == TimeSpan.Zero);
        Within(-2, 2, (GC.GetTotalPauseDuration() - paused - full.PauseDurations[0] - young.PauseDurations[0]).Ticks);
        Within(total - 16_384, total, full.HeapSizeBytes - full.FragmentedBytes);
        Within(10_240_000, total, full.PromotedBytes);
        Equal(full.HeapSizeBytes, full.GenerationInfo.ToArray().Sum(it => it.SizeAfterBytes));
        Within(full.HeapSizeBytes, full.TotalAvailableMemoryBytes, full.TotalCommittedBytes);
        Within(1, full.TotalAvailableMemoryBytes, full.MemoryLoadBytes);
        Within(full.TotalAvailableMemoryBytes / 2, full.TotalAvailableMemoryBytes, full.HighMemoryLoadThresholdBytes);
        GC.KeepAlive(kept);
    }

    [Test(NeedsQuiet = true)]
    public static void AnAggressiveCollectionGivesMemoryBack()
    {
        Apart(() => GC.KeepAlive(Enumerable.Range(0, 100_000).Select(_ => new byte[1000]).ToArray()));
        GC.Collect(2, GCCollectionMode.Aggressive, blocking: true, compacting: true);
        var info = GC.GetGCMemoryInfo();
        Within(info.HeapSizeBytes, info.HeapSizeBytes + 4 * MiB, info.TotalCommittedBytes);
    }

    [Test(NeedsQuiet = true)]
    public static void AHugeArrayIsZeroAndTakesNoMemoryUntilItIsUsed()
    {
        Apart(() => Array.Fill(new byte[100 * MiB], (byte)1));
        GC.Collect();
        var before = Environment.WorkingSet;
        var arrays = new[] { new byte[100 * MiB], new byte[1000 * MiB] };
        Within(long.MinValue, 200 * MiB, Environment.WorkingSet - before);
        Check(!arrays.Any(array => array.AsSpan().ContainsAnyExcept((byte)0)));
    }

    [Test]
    public static void TheConfigurationHasWhatTheUserGave()
    {
        static string Given(string name) => Environment.GetEnvironmentVariable($"DOTNET_{name}") ?? "";
        var all = GC.GetConfigurationVariables();
        Equal<object>(Given("GCPath"), all["GCPath"]);
        Equal<object>(Given("GCHeapAffinitizeRanges"), all["GCHeapAffinitizeRanges"]);
        Equal<object>(Given("GCRetainVM") == "1", all["RetainVM"]);
        Equal<object>(long.Parse($"0{Given("GCConserveMemory")}"), all["GCConserveMem"]);
        Equal<object>(1L, all["HeapCount"]);
    }

    [Test]
    public static void PressureStartsCollections()
    {
        GC.Collect();
        var before = GC.CollectionCount(2);
        // The runtime waits for five times as long as the last one took.
        for (var step = 0; step < 20_000 && GC.CollectionCount(2) == before; step++)
        {
            GC.AddMemoryPressure(100 * MiB);
            Thread.Sleep(1);
            GC.RemoveMemoryPressure(100 * MiB);
        }
        Check(GC.CollectionCount(2) > before);
    }

    [Test(NeedsQuiet = true)]
    public static void LowLatencyPutsOffGenerationTwo()
    {
        int CollectionsWhileGrowing(GCLatencyMode mode)
        {
            GC.Collect();
            GCSettings.LatencyMode = mode;
            Equal(mode, GCSettings.LatencyMode);
            var (before, kept) = (GC.CollectionCount(2), new List<byte[]>());
            while (kept.Count < 300_000) kept.Add(new byte[1000]);
            return GC.CollectionCount(2) - before;
        }
        Equal(0, CollectionsWhileGrowing(GCLatencyMode.LowLatency));
        Within(1, 100, CollectionsWhileGrowing(GCLatencyMode.Interactive));
    }

    [Test(NeedsQuiet = true)]
    public static void BackgroundCollectionsAreCountedApart()
    {
        var count = typeof(GC).GetMethod("_CollectionCount", BindingFlags.Static | BindingFlags.NonPublic)!;
        int Background() => (int)count.Invoke(null, [2, 1])!;
        GC.Collect();
        var before = Background();
        GC.Collect();
        Equal(before, Background());
        GC.Collect(2, GCCollectionMode.Forced, blocking: false);
        Equal(before + 1, Background());
    }

    [Test(NeedsQuiet = true)]
    public static void CompactOnceLastsForOneFullCollection()
    {
        GC.Collect();
        GCSettings.LargeObjectHeapCompactionMode = GCLargeObjectHeapCompactionMode.CompactOnce;
        GC.Collect(1);
        Equal(GCLargeObjectHeapCompactionMode.CompactOnce, GCSettings.LargeObjectHeapCompactionMode);
        GC.Collect();
        Equal(GCLargeObjectHeapCompactionMode.Default, GCSettings.LargeObjectHeapCompactionMode);
    }

    [Test]
    public static void ANoGCRegionHasNoCollection()
    {
        Check(GC.TryStartNoGCRegion(100 * MiB));
        var (before, paused) = (Counts(), GC.GetTotalPauseDuration());
        Equal(GCLatencyMode.NoGCRegion, GCSettings.LatencyMode);
        Throws<InvalidOperationException>(() => GCSettings.LatencyMode = GCLatencyMode.Batch);
        OnThreads(2, _ => Churn(45 * MiB));
        for (var i = 0; i < 50; i++) Sink = new byte[MiB];
        Equal((before, paused), (Counts(), GC.GetTotalPauseDuration()));
        GC.EndNoGCRegion();
        Equal(GCLatencyMode.Interactive, GCSettings.LatencyMode);
        Churn(200 * MiB);
        Check(Counts() != before);
    }

    [Test]
    public static void ANoGCRegionEndsEarlyWithAnError()
    {
        Throws<InvalidOperationException>(GC.EndNoGCRegion);
        Throws<ArgumentOutOfRangeException>(() => GC.TryStartNoGCRegion(1L << 50));
        foreach (var end in new Action[] { GC.Collect, () => Churn(5 * MiB), () => Throws<InvalidOperationException>(() => GC.TryStartNoGCRegion(MiB)) })
        {
            Check(GC.TryStartNoGCRegion(MiB));
            end();
            Equal(GCLatencyMode.Interactive, GCSettings.LatencyMode);
            Throws<InvalidOperationException>(GC.EndNoGCRegion);
        }
    }

    [Test]
    public static void ANoGCRegionCallsBackAtItsThreshold()
    {
        using var called = new ManualResetEventSlim();
        Throws<InvalidOperationException>(() => GC.RegisterNoGCRegionCallback(MiB, called.Set));
        Check(GC.TryStartNoGCRegion(10 * MiB));
        // Small and large objects have 10 MiB each.
        Throws<InvalidOperationException>(() => GC.RegisterNoGCRegionCallback(22 * MiB, called.Set));
        foreach (var (threshold, before, after) in new[] { (6, 2, 2), (16, 3, 2) })
        {
            GC.RegisterNoGCRegionCallback(threshold * MiB, called.Set);
            Throws<InvalidOperationException>(() => GC.RegisterNoGCRegionCallback(18 * MiB, called.Set));
            Churn(before * MiB);
            GC.WaitForPendingFinalizers();
            Check(!called.IsSet);
            Churn(after * MiB);
            Check(called.Wait(TimeSpan.FromMinutes(1)));
            called.Reset();
        }
        Throws<InvalidOperationException>(() => GC.RegisterNoGCRegionCallback(6 * MiB, called.Set));
        GC.EndNoGCRegion();
    }

    [Test]
    public static void ANoGCRegionCanFollowOneThatACollectionEnded()
    {
        Check(GC.TryStartNoGCRegion(MiB));
        foreach (var end in new Action[] { GC.Collect, () => Churn(5 * MiB) })
        {
            end();
            Check(GC.TryStartNoGCRegion(MiB));
            Equal(GCLatencyMode.NoGCRegion, GCSettings.LatencyMode);
        }
        GC.EndNoGCRegion();
    }

    [Test(NeedsQuiet = true)]
    public static void WholeCollectionsAreAnnounced()
    {
        GC.Collect();
        Equal(GCNotificationStatus.NotApplicable, GC.WaitForFullGCApproach(0));
        GC.RegisterForFullGCNotification(10, 10);
        Equal(GCNotificationStatus.Timeout, GC.WaitForFullGCApproach(1));
        OnThreads(2, index =>
        {
            if (index == 0) Mark();
            else Equal((GCNotificationStatus.Succeeded, GCNotificationStatus.Succeeded), (GC.WaitForFullGCApproach(), GC.WaitForFullGCComplete()));
        });
        GC.CancelFullGCNotification();
    }
}

/// <summary>These run with a limit of 64 MiB.</summary>
static class Exhaustion
{
    const long Limit = 64 << 20;

    [Test(NeedsLimit = true)]
    public static void ItThrowsAndTheProgramGoesOn()
    {
        Equal(Limit, GC.GetGCMemoryInfo().TotalAvailableMemoryBytes);
        Throws<OutOfMemoryException>(() => Sink = new byte[Limit]);
        foreach (var (size, pinned) in new[] { (200, false), (5000, false), (100_000, false), (1_000_000, false), (1000, true) })
        {
            var bytes = 0L;
            Throws<OutOfMemoryException>(() =>
            {
                for (Box? list = null; ; bytes += size + 56 + 40) list = new Box(0) { Other = (list, GC.AllocateArray<byte>(size, pinned)) };
            });
            Within(Limit * 85 / 100, Limit * 101 / 100, bytes - bytes / (size + 96) * 8);
            Churn(2 * Limit);
        }
    }

    [Test(NeedsLimit = true)]
    public static void AHandlerHasRoomBeforeItDropsAnything()
    {
        for (var round = 0; round < 2; round++)
        {
            try
            {
                for (Sink = null; ;) Sink = new Box(0) { Other = Sink };
            }
            catch (OutOfMemoryException error)
            {
                var lines = new string[1000];
                for (var line = 0; line < lines.Length; line++) lines[line] = $"{line}: {error.Message}";
                Check(lines[^1].StartsWith("999: "));
            }
            Sink = null;
            Churn(2 * Limit);
        }
    }

    [Test(NeedsLimit = true)]
    public static void ItsFullCollectionEndsCompactOnce()
    {
        GCSettings.LargeObjectHeapCompactionMode = GCLargeObjectHeapCompactionMode.CompactOnce;
        Throws<OutOfMemoryException>(() =>
        {
            for (Box? list = null; ;) list = new Box(0) { Other = (list, new byte[5000]) };
        });
        Equal(GCLargeObjectHeapCompactionMode.Default, GCSettings.LargeObjectHeapCompactionMode);
    }

    [Test(NeedsLimit = true)]
    public static void ThreadsRunOutTogether()
    {
        for (var round = 0; round < 3; round++)
        {
            OnThreads(4, _ =>
            {
                try
                {
                    for (Box? list = null; ;) list = new Box(0) { Other = (list, new byte[300]) };
                }
                catch (OutOfMemoryException)
                {
                    Sink = null;
                }
            });
            Churn(2 * Limit);
        }
        Within(0, Limit / 10, GC.GetTotalMemory(true));
    }

    [Test(NeedsLimit = true)]
    public static void ANoGCRegionThatDoesNotFitIsRefused()
    {
        var kept = new byte[Limit / 2];
        Check(!GC.TryStartNoGCRegion(Limit * 3 / 4));
        Equal(GCLatencyMode.Interactive, GCSettings.LatencyMode);
        GC.KeepAlive(kept);
    }
}
