{# What the sorting kernels share. These macros are imported with context. Variables: type, items, paired. #}
{% macro comparison() %}
fn precedes(a: {{ type }}, b: {{ type }}) -> bool { return {{ "a < b" if type == "i32" else "long_less(a, b)" }}; }
{% endmacro %}

{# Defines `name`, for two sorted runs whose keys `key_at` reads. Any `context` is passed on to that. #}
{% macro cut(name, key_at, context="") %}
// How many of the first `taken` merged keys come from the left run, which wins ties.
fn {{ name }}({{ context ~ ": Offsets, " if context }}first: u32, middle: u32, stop: u32, taken: u32) -> u32 {
    var low = taken - min(taken, stop - middle);
    var high = min(taken, middle - first);
    while low < high {
        let probe = (low + high) >> 1u;
        let is_past = precedes({{ key_at % "middle + taken - 1u - probe" }}, {{ key_at % "first + probe" }});
        high = select(high, probe, is_past);
        low = select(probe + 1u, low, is_past);
    }
    return low;
}
{% endmacro %}

{% macro tile() %}
{# A thread that has passed the end of its runs still reads on, so there is room for that. #}
var<workgroup> tile_keys: array<{{ type }}, {{ (threads + 1) * items + 1 }}>;
{% if paired %}
var<workgroup> tile_places: array<i32, {{ (threads + 1) * items + 1 }}>;
{% endif %}

// One thread's share of a tile. A place is where a key stood before the sort.
struct Share { keys: array<{{ type }}, {{ items }}>{{ ", places: array<i32, %d>" % items if paired }} }

{{ comparison() }}
{{ cut("cut_in_tile", "tile_keys[%s]") }}
// The keys that follow the first `taken`, when two sorted runs of the tile are merged.
fn merged(first: u32, middle: u32, stop: u32, taken: u32) -> Share {
    var left = first + cut_in_tile(first, middle, stop, taken);
    var right = middle + taken - (left - first);
    var left_key = tile_keys[left];
    var right_key = tile_keys[right];
    var share: Share;
{% for item in range(items) %}
    {
        let is_right = (left >= middle) | ((right < stop) & precedes(right_key, left_key));
        let slot = select(left, right, is_right);
        share.keys[{{ item }}] = select(left_key, right_key, is_right);
{% if paired %}
        share.places[{{ item }}] = tile_places[slot];
{% endif %}
{% if not loop.last %}
        let following = tile_keys[slot + 1u];
        left_key = select(following, left_key, is_right);
        right_key = select(right_key, following, is_right);
        left += u32(!is_right);
        right += u32(is_right);
{% endif %}
    }
{% endfor %}
    return share;
}

// Replaces the tile with the shares, once every thread has read what it needs.
fn publish(thread: u32, share: Share) {
    workgroupBarrier();
{% for item in range(items) %}
    tile_keys[thread * {{ items }}u + {{ item }}u] = share.keys[{{ item }}];
{% if paired %}
    tile_places[thread * {{ items }}u + {{ item }}u] = share.places[{{ item }}];
{% endif %}
{% endfor %}
    workgroupBarrier();
}

fn write_slot(line: Offsets, index: u32, slot: u32) {
    if index >= p.k { return; }
{% if "out_keys" in sinks %}
    emit_out_keys(along_k(line, index), tile_keys[slot]);
{% endif %}
{% if "out_places" in sinks %}
    emit_out_places(along_k(line, index), tile_places[slot]);
{% endif %}
}
{% endmacro %}
