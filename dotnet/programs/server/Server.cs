// A web service with a cache of a million records, each of which is replaced after ten reads or so.

using System;
using System.Collections.Concurrent;
using System.Linq;
using System.Threading;
using Microsoft.AspNetCore.Builder;
using Microsoft.Extensions.Logging;

var size = int.Parse(args[0]);
var cache = new ConcurrentDictionary<int, Customer>();
for (var id = 0; id < size; id++) cache[id] = Customer.Make(id, 0);

var builder = WebApplication.CreateSlimBuilder();
builder.Logging.ClearProviders();
var app = builder.Build();
var requests = 0;

app.MapGet("/", () =>
{
    var (id, number) = (Random.Shared.Next(size), Interlocked.Increment(ref requests));
    if (number % 10 == 0) cache[id] = Customer.Make(id, number);
    var customer = cache[id];
    return customer.IsIntact(id) ? customer : throw new InvalidOperationException($"record {id} is corrupt");
});
app.MapGet("/collector", () => GC.GetConfigurationVariables().TryGetValue("GCName", out var name) ? $"{name}" : "");

app.Urls.Add("http://127.0.0.1:0");
await app.StartAsync();
Console.WriteLine(app.Urls.Single());
await Console.In.ReadLineAsync();
await app.StopAsync();

sealed record Order(int Number, string Item, decimal Price);

sealed record Customer(int Id, int Version, string Name, string Mail, Order[] Orders)
{
    public static Customer Make(int id, int version) => new(id, version, $"Customer {id}", $"customer{id}@example.com",
        [.. Enumerable.Range(0, 1 + id % 3).Select(i => new Order(version + i, $"item {id % 1000}-{i}", id % 97))]);

    public bool IsIntact(int id) => Id == id && Name == $"Customer {id}" && Orders[^1].Number == Version + id % 3;
}
