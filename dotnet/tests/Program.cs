using System;
using System.Collections.Generic;
using System.Linq;
using System.Reflection;
using System.Runtime.CompilerServices;
using System.Threading;

/// <summary>Marks a public static method as a test.</summary>
[AttributeUsage(AttributeTargets.Method)]
sealed class TestAttribute : Attribute
{
    /// <summary>It counts collections or bytes, so forced ones would spoil it.</summary>
    public bool NeedsQuiet { get; set; }

    /// <summary>It fills the heap, so it runs only when it is named.</summary>
    public bool NeedsLimit { get; set; }
}

/// <summary>Runs the tests that are named, or all. Each failure is printed, and counted in the exit status.</summary>
static class Program
{
    static int Main(string[] names)
    {
        if (!Equals(GC.GetConfigurationVariables().GetValueOrDefault("GCName"), "coppice") && names is not ["--any-collector", ..])
        {
            Console.Error.WriteLine("the library was not loaded");
            return 100;
        }
        names = [.. names.Where(name => name != "--any-collector")];
        var isStressed = Environment.GetEnvironmentVariable("COPPICE_STRESS") != null;
        var (ran, failed) = (0, 0);
        foreach (var method in typeof(Program).Assembly.GetTypes().SelectMany(type => type.GetMethods()))
        {
            var name = $"{method.DeclaringType!.Name}.{method.Name}";
            if (method.GetCustomAttribute<TestAttribute>() is not { } test || (test.NeedsQuiet && isStressed)
                || (names.Length == 0 ? test.NeedsLimit : !names.Any(name.StartsWith)))
            {
                continue;
            }
            ran++;
            try
            {
                method.Invoke(null, null);
            }
            catch (TargetInvocationException error)
            {
                failed++;
                Console.Error.WriteLine($"{name} failed: {error.InnerException}");
            }
        }
        Console.WriteLine($"{ran - failed} of {ran} passed");
        return ran == 0 ? 101 : failed;
    }
}

static class Checks
{
    public static void Check(bool holds, [CallerArgumentExpression(nameof(holds))] string what = "")
    {
        if (!holds) throw new InvalidOperationException(what);
    }

    public static void Equal<T>(T expected, T found, [CallerArgumentExpression(nameof(found))] string what = "")
        => Check(EqualityComparer<T>.Default.Equals(expected, found), $"{what} is {found}, and not {expected}");

    public static void Within(long least, long most, long found, [CallerArgumentExpression(nameof(found))] string what = "")
        => Check(least <= found && found <= most, $"{what} is {found}, and not from {least} to {most}");

    public static void Throws<T>(Action action) where T : Exception
    {
        try
        {
            action();
        }
        catch (T)
        {
            return;
        }
        Check(false, $"no {typeof(T).Name} was thrown");
    }

    /// <summary>Runs it in a frame of its own, which leaves no stale reference behind.</summary>
    [MethodImpl(MethodImplOptions.NoInlining)]
    public static T Apart<T>(Func<T> body) => body();

    [MethodImpl(MethodImplOptions.NoInlining)]
    public static void Apart(Action body) => body();

    public static object? Sink;

    /// <summary>Allocates that much garbage.</summary>
    public static void Churn(long bytes)
    {
        for (; bytes > 0; bytes -= 1024) Sink = new byte[1000];
        Sink = null;
    }

    /// <summary>Starts a mark after this call, and waits for its end.</summary>
    public static void Mark()
    {
        var before = GC.CollectionCount(0);
        while (GC.GetGCMemoryInfo(GCKind.Background).Index <= before)
        {
            GC.Collect(2, GCCollectionMode.Forced, blocking: false);
            Churn(1 << 18);
            Thread.Sleep(1);
        }
    }

    /// <summary>Runs a test once for each way in which an object can be found dead: young, in a mark, and in a full collection.</summary>
    public static void WithEachCollection(Action<Action> test)
    {
        if (Environment.GetEnvironmentVariable("COPPICE_STRESS") == null)
        {
            // Nothing is tenured before it dies, since the nursery starts empty.
            GC.Collect();
            test(() => GC.Collect(0));
        }
        test(Mark);
        test(GC.Collect);
    }

    public static void OnThreads(int count, Action<int> body)
    {
        Exception? failure = null;
        var threads = Enumerable.Range(0, count).Select(index => new Thread(() =>
        {
            try
            {
                body(index);
            }
            catch (InvalidOperationException error)
            {
                failure = error;
            }
        })).ToList();
        threads.ForEach(thread => thread.Start());
        threads.ForEach(thread => thread.Join());
        Check(failure == null, $"{failure}");
    }
}

sealed class Box(long value)
{
    public long Value = value;
    public object? Other;
}
