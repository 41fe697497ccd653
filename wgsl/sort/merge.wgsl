{#
Variables: type (of the keys), items (keys for each thread), paired (places travel with them), sinks.
Labels: o, the lines; r, along a line; k, along its result; t, the tiles of a line.
#}
{% import "sort/merging.wgsl" as merging with context %}
{{ merging.tile() }}
// Merges pairs of sorted runs, each p.length long. A workgroup makes one tile, from the parts that cuts.wgsl found.
fn run(group: u32, thread: u32) {
    let line = along_o(origin(), group / p.t);
    let tile = group % p.t;
    let start = tile * {{ threads * items }}u;
    let count = min(p.r - start, {{ threads * items }}u);
    let first = start - start % (2u * p.length);
    let middle = min(first + p.length, p.r);
    let left = first + u32(read_cuts(along_t(line, tile)));
    let right = middle + start - left;
    let next_left = first + u32(read_cuts(along_t(line, min(tile + 1u, p.t - 1u))));
    let from_left = select(next_left, middle, start + count == min(first + 2u * p.length, p.r)) - left;
{% for item in range(items) %}
    let slot{{ item }} = min(thread + {{ item * threads }}u, count - 1u);
    let at{{ item }} = along_r(line, slot{{ item }} + select(right - from_left, left, slot{{ item }} < from_left));
    let key{{ item }} = read_keys(at{{ item }});
{% if paired %}
    let place{{ item }} = read_places(at{{ item }});
{% endif %}
{% endfor %}
{% for item in range(items) %}
    tile_keys[thread + {{ item * threads }}u] = key{{ item }};
{% if paired %}
    tile_places[thread + {{ item * threads }}u] = place{{ item }};
{% endif %}
{% endfor %}
    workgroupBarrier();
    publish(thread, merged(0u, from_left, count, min(thread * {{ items }}u, count)));
{% for item in range(items) %}
    write_slot(line, start + thread + {{ item * threads }}u, thread + {{ item * threads }}u);
{% endfor %}
}
