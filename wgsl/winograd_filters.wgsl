{#
Variables: taps (along a side of the filter); has_margin. Labels: c, the output channels; the arrays' own C, U and V.
`out` is the last cell of the transformed filters: their margin, if they have one. See ops/lowering/winograd.py.
#}
// The transforms would mix a very heavy tap into the others. Such a filter gets a NaN, so that it is applied directly.
fn run(group: u32, thread: u32) {
    let index = group * {{ threads }}u + thread;
    if index >= p.c { return; }
    let at = along_c(origin(), index);
    var totals: array<f32, {{ taps * taps }}>;
    for (var channel = 0u; channel < p.weight_size_C; channel++) {
        var largest = 0.0;
{% for tap in range(taps * taps) %}
        let size{{ tap }} = abs(load_weight(at.weight + channel * p.weight_C + {{ tap // taps }}u * p.weight_U + {{ tap % taps }}u * p.weight_V));
        totals[{{ tap }}] += size{{ tap }};
        largest = max(largest, size{{ tap }});
{% endfor %}
{% if has_margin %}
        store_out(at.out + channel * p.out_C, largest);
{% endif %}
    }
    var heaviest = 0.0;
{% for tap in range(taps * taps) %}
    heaviest = max(heaviest, totals[{{ tap }}]);
{% endfor %}
    let least = heaviest * from_bits(p.least_share);
{% for tap in range(taps * taps) %}
    if totals[{{ tap }}] > 0.0 && totals[{{ tap }}] < least { store_out(at.out, not_a_number()); }
{% endfor %}
}
