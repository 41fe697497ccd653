{#
Variables: quantization; rows (of the input, for each workgroup); span (inputs in one step, all in one block); ragged
(the last step runs past the inputs); width (outputs that are stored together).
Labels: m, the input's rows; k, the summed axis; n, the outputs.
#}
{% import "core/teams.wgsl" as teams with context %}
{% set in_teams = true %}
{% set bits, quads = quantization.bits, quantization.panel // 4 %}
{% set per_word = 32 // bits %}
// A few rows times a quantised weight, where the time goes to reading the weight. A workgroup streams one panel.
{% include "quantized/weights.wgsl" %}

{{ teams.exchange("vec4<f32>", rows) }}
fn added(a: vec4<f32>, b: vec4<f32>) -> vec4<f32> { return a + b; }

{{ teams.across("team_sum", "vec4<f32>", rows, "added") }}
fn inputs_of(row: Offsets, k: u32) -> vec4<f32> {
{% if ragged %}
    let last = p.k - 1u;
    let inputs = vec4({% for lane in range(4) %}read_a(along_k(row, min(k + {{ lane }}u, last))){{ ", " if not loop.last }}{% endfor %});
    return select(vec4<f32>(), inputs, k + vec4(0u, 1u, 2u, 3u) <= vec4(last));
{% else %}
    return read_a(along_k(row, k));
{% endif %}
}

fn run(group: u32, thread: u32, subgroup_size: u32) {
    let row_groups = (p.m + {{ rows - 1 }}u) / {{ rows }}u;
    let first_row = group % row_groups * {{ rows }}u;
    let output = (group / row_groups * {{ quads }}u + thread % {{ quads }}u) * 4u;
    let weights = outputs_at(origin(), output);
{% for row in range(rows) %}
    let row{{ row }} = along_m(origin(), min(first_row + {{ row }}u, p.m - 1u));
{% endfor %}
    var sums: array<vec4<f32>, {{ rows }}>;
{% for row in range(rows) %}
    sums[{{ row }}] = vec4<f32>();
{% endfor %}
    for (var k = thread / {{ quads }}u * {{ span }}u; k < p.k; k += {{ threads // quads * span }}u) {
{% for word in range(span // per_word) %}
        let words{{ word }} = words_of(weights, k / {{ per_word }}u + {{ word }}u);
{% endfor %}
        let scales = scales_of(weights, k / p.block_size);
        let offsets = offsets_of(weights, k / p.block_size);
{% for first in range(0, span, 4) %}
        {
            // Scaling the sums instead would save little, and make a NaN of an infinite input.
            let values = mat4x4(
{% for position in range(first, first + 4) %}
{% set shift = position % per_word * bits %}
                values_of(words{{ position // per_word }}{{ " >> vec4(16u)" if shift >= 16 }}, {{ shift % 16 }}u) * scales + offsets,
{% endfor %}
            );
{% for row in range(rows) %}
            let x{{ row }} = inputs_of(row{{ row }}, k + {{ first }}u);
            sums[{{ row }}] = sums[{{ row }}]{% for lane in range(4) %} + values[{{ lane }}] * x{{ row }}[{{ lane }}]{% endfor %};
{% endfor %}
        }
{% endfor %}
    }
    let totals = team_sum(thread, subgroup_size, sums);
    if thread >= {{ quads }}u { return; }
{% for row in range(rows) %}
{% for lane in range(0, 4, width) %}
    if first_row + {{ row }}u < p.m && output + {{ lane }}u < p.n { emit_out(along_n(row{{ row }}, output + {{ lane }}u), totals[{{ row }}]{{ "[%d]" % lane if width == 1 }}); }
{% endfor %}
{% endfor %}
}
