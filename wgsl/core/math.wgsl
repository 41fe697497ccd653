{#
Scalar functions that any expression may call. WGSL promises little of its own: no NaN or infinity, sin and cos only
within one turn, only absolute accuracy near zero. Compilers may also reorder arithmetic. So these find special values
by their bits, and take their exact steps in integers.
#}
{% include "math/bits.wgsl" %}

{% include "math/arithmetic.wgsl" %}

{% include "math/rounding.wgsl" %}

{% include "math/int64.wgsl" %}

{% include "math/exponential.wgsl" %}

{% include "math/trigonometry.wgsl" %}

{% include "math/error_function.wgsl" %}

{% include "math/activations.wgsl" %}

{% include "math/halves.wgsl" %}

{% include "math/fixed_point.wgsl" %}

{% include "math/random.wgsl" %}
