using System;
using System.Reflection;
using System.Reflection.Emit;
using System.Runtime.Loader;
using static Checks;

/// <summary>An object of a second copy of this assembly.</summary>
sealed class Guest
{
    static long count;
    static readonly Box Shared = new(5);
    readonly Box[] own = [new(6)];

    public override string ToString() => $"{++count} {Shared.Value} {own[0].Value}";
}

static class Unloading
{
    /// <summary>A loader takes some collections to go, since finalizers free it in steps.</summary>
    static bool Dies(WeakReference weak, Action collect)
    {
        for (var round = 0; round < 10 && weak.IsAlive; round++)
        {
            collect();
            GC.WaitForPendingFinalizers();
        }
        return !weak.IsAlive;
    }

    [Test]
    public static void AnObjectKeepsItsAssemblyLoaded()
    {
        foreach (var collect in new Action[] { GC.Collect, Mark })
        {
            var holder = new Box(0);
            var context = Apart(() =>
            {
                var context = new AssemblyLoadContext("guest", isCollectible: true);
                holder.Other = context.LoadFromAssemblyPath(typeof(Guest).Assembly.Location).CreateInstance(nameof(Guest));
                Equal("1 5 6", holder.Other!.ToString());
                context.Unload();
                return new WeakReference(context, trackResurrection: true);
            });
            Check(!Dies(context, () => GC.Collect(0)) && !Dies(context, collect));
            Apart(() =>
            {
                Equal("2 5 6", holder.Other!.ToString());
                holder.Other = null;
            });
            Check(Dies(context, collect));
        }
    }

    /// <summary>The runtime uses the memory of unloaded types again, for others that have other layouts.</summary>
    [Test]
    public static void ANewTypeMayHaveTheAddressOfAnOldOne()
    {
        for (var round = 0; round < 40; round++)
        {
            var weak = Apart(() =>
            {
                var module = AssemblyBuilder.DefineDynamicAssembly(new("made"), AssemblyBuilderAccess.RunAndCollect).DefineDynamicModule("made");
                var builder = module.DefineType("Made", TypeAttributes.Public);
                for (var i = 0; i <= round % 7; i++) builder.DefineField($"f{i}", typeof(object), FieldAttributes.Public);
                var type = builder.CreateType();
                var made = Array.CreateInstance(type, 1);
                made.SetValue(Activator.CreateInstance(type), 0);
                Array.ForEach(type.GetFields(), field => field.SetValue(made.GetValue(0), new Box(round)));
                GC.Collect(round % 3);
                Churn(1 << 18);
                Array.ForEach(type.GetFields(), field => Equal(round, ((Box)field.GetValue(made.GetValue(0))!).Value));
                return new WeakReference(type, trackResurrection: true);
            });
            Check(Dies(weak, round % 4 == 0 ? Mark : GC.Collect));
        }
    }
}
