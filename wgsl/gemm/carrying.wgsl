{#
The arithmetic's own template defines:
  multiply_add(a, b, partial)   the products of two words' steps, added to a partial sum, which is a word too
  carry(batch, place, step)     adds the partial sums to the sums, and clears them. `place` is that of the thread's first
                                sum, and `step` the first that its team took from the latest stage.
#}
// ---- Carrying: products add up in their own type for a few steps, and then join the float32 sums. ----

const CARRIED = {{ arithmetic.carried }}u;

struct Partials {
{% for row in range(tile.thread_rows) %}
   {%+ for column in range(tile.thread_columns) %} s{{ row }}_{{ column }}: {{ arithmetic.word }},{% endfor +%}
{% endfor %}
}

var<private> partials: Partials;

fn is_time_to_carry(done: u32) -> bool { return SHARE == CARRIED || done % (CARRIED * TEAMS) == 0u; }

{% include "gemm/%s.wgsl" % arithmetic.name %}
