{#
Variables: type (of the keys), items (keys for each thread), paired (places travel with them), sinks, and placed (the
places are an operand, and not the positions).
Labels: o, the lines; r, along a line; k, along its result.
#}
{% import "sort/merging.wgsl" as merging with context %}
{{ merging.tile() }}
// A team of threads sorts each of a line's p.pieces, and writes the first p.kept keys of it.
fn run(group: u32, thread: u32) {
    let piece = (group * {{ threads }}u + thread) >> firstTrailingBit(p.team);
    let row = piece / p.pieces;
    let number = piece - row * p.pieces;
    let line = along_o(origin(), min(row, p.o - 1u));
    let member = thread & (p.team - 1u);
    let own = (thread - member) * {{ items }}u + member;
    // Equal keys keep their order, so the greatest key can fill a piece and stay at its end.
    let greatest = {{ "2147483647" if type == "i32" else "vec2(0xffffffffu, 0x7fffffffu)" }};
{% for item in range(items) %}
    let index{{ item }} = (number * {{ items }}u + {{ item }}u) * p.team + member;
    let at{{ item }} = along_r(line, min(index{{ item }}, p.r - 1u));
    let key{{ item }} = select(greatest, read_keys(at{{ item }}), index{{ item }} < p.r);
{% if paired %}
    let place{{ item }} = {{ "read_places(at%d)" % item if placed else "i32(index%d)" % item }};
{% endif %}
{% endfor %}
{% for item in range(items) %}
    tile_keys[own + {{ item }}u * p.team] = key{{ item }};
{% if paired %}
    tile_places[own + {{ item }}u * p.team] = place{{ item }};
{% endif %}
{% endfor %}
    workgroupBarrier();
    publish(thread, sorted_share(thread * {{ items }}u));
    for (var width = 1u; width < p.team; width *= 2u) {
        let first = (thread & ~(2u * width - 1u)) * {{ items }}u;
        let length = width * {{ items }}u;
        publish(thread, merged(first, first + length, first + 2u * length, thread * {{ items }}u - first));
    }
    if row >= p.o { return; }
    for (var within = member; within < p.kept; within += p.team) {
        write_slot(line, number * p.kept + within, own - member + within);
    }
}

// Only neighbours change places, so equal keys keep their order.
fn sorted_share(first: u32) -> Share {
    var share: Share;
{% for item in range(items) %}
    share.keys[{{ item }}] = tile_keys[first + {{ item }}u];
{% if paired %}
    share.places[{{ item }}] = tile_places[first + {{ item }}u];
{% endif %}
{% endfor %}
{% for round in range(items) %}
{% for item in range(round % 2, items - 1, 2) %}
    {
        let swaps = precedes(share.keys[{{ item + 1 }}], share.keys[{{ item }}]);
{% for field in (["keys", "places"] if paired else ["keys"]) %}
{% set low, high = "share.%s[%d]" % (field, item), "share.%s[%d]" % (field, item + 1) %}
        let {{ field }}_low = {{ low }};
        {{ low }} = select({{ field }}_low, {{ high }}, swaps);
        {{ high }} = select({{ high }}, {{ field }}_low, swaps);
{% endfor %}
    }
{% endfor %}
{% endfor %}
    return share;
}
