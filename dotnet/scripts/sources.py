"""Programs for the compilers to compile: many modules that use each other, generics, closures and patterns."""

CSHARP = """
namespace Shop{n};
using System; using System.Collections.Generic; using System.Linq; using System.Threading.Tasks;

public abstract record Event(int Id);
public sealed record Added(int Id, string Item, decimal Price) : Event(Id);
public sealed record Removed(int Id, Shop{m}.Event? Cause) : Event(Id);

public interface IStore<TKey, TValue> where TKey : notnull {{ ValueTask<TValue?> Find(TKey key); }}

public sealed class Store<TValue>(Func<int, TValue> make) : IStore<int, TValue> where TValue : class
{{
    readonly Dictionary<int, TValue> known = [];

    public async ValueTask<TValue?> Find(int key)
    {{
        if (!known.TryGetValue(key, out var value)) {{ await Task.Yield(); known[key] = value = make(key + {n}); }}
        return value;
    }}
}}

public static class Reports
{{
    public static string Describe(Event it) => it switch
    {{
        Added {{ Price: > {n} and < 9999, Item: [var first, ..] }} => $"dear {{first}} {{it.Id:x4}}",
        Added added => $"{{added.Item}} at {{added.Price}}",
        Removed {{ Cause: {{ }} cause }} => Shop{m}.Reports.Describe(cause),
        _ => "nothing",
    }};

    public static IEnumerable<(string Item, decimal Total)> Totals(IEnumerable<Event> events)
    {{
        var groups = from added in events.OfType<Added>() where added.Id % 7 != {n} % 7
                     group added by added.Item into same orderby same.Count() descending, same.Key
                     select (same.Key, same.Sum(it => it.Price * (it.Id > {m} ? 2 : 1)));
        foreach (var (item, total) in groups) if (total > 0) yield return (item, total);
    }}

    public static async Task<int> Replay(int count)
    {{
        var store = new Store<Event>(id => id % 2 == 0 ? new Added(id, $"item {{id}}", id) : new Removed(id, null));
        var events = await Task.WhenAll(Enumerable.Range(0, count).Select(async id => (await store.Find(id))!));
        try {{ return Totals(events).Zip(events.Select(Describe), (a, b) => a.Item.Length + b.Length).Max(); }}
        catch (InvalidOperationException) when (count < {n}) {{ return await Shop{m}.Reports.Replay(count + 1); }}
    }}
}}
"""

FSHARP = """
module Shop{n} =
    type Term<'a> = Leaf of 'a | Sum of Term<'a> * Term<'a> | Scale of int * Term<'a> | Named of string * Term<'a> list
    type Order = {{ Id: int; Items: Map<string, decimal>; Term: Term<int> }}

    let rec fold f state term =
        match term with
        | Leaf value -> f state value
        | Sum(Leaf a, Leaf b) -> f (f state a) b
        | Sum(a, b) -> fold f (fold f state a) b
        | Scale(0, _) -> state
        | Scale(_, inner) -> fold f state inner
        | Named(_, terms) -> List.fold (fold f) state terms

    let totals orders =
        orders
        |> Seq.collect (fun order -> order.Items |> Map.toSeq |> Seq.map (fun (k, v) -> k, v * decimal order.Id))
        |> Seq.groupBy fst
        |> Seq.map (fun (item, prices) -> sprintf "%s: %M" item (Seq.sumBy snd prices))
        |> List.ofSeq

    let rec replay (count: int) : Async<int> = async {{
        let orders = [ for id in 0..count do {{ Id = id; Items = Map [ string id, {n}m ]; Term = Scale(id, Leaf {m}) }} ]
        let! earlier = if count > 0 then {previous}replay (count - 1) else async.Return 0
        return earlier + (totals orders).Length + List.sumBy (fun order -> fold (+) 0 order.Term) orders
    }}
"""


def csharp(modules: int) -> list[str]:
    return [CSHARP.format(n=n, m=n * 7 // 11) for n in range(modules)]


def fsharp(modules: int) -> list[str]:
    def module(n: int) -> str:
        return FSHARP.format(n=n, m=n * 7 // 11, previous=f"Shop{n * 7 // 11}." if n else "")

    return ["namespace Shops\n" + "".join(map(module, range(n, min(n + 10, modules)))) for n in range(0, modules, 10)]
