{#
The end of winograd.wgsl's last transform. It also reads the convolution's own operands: image, whose C, H and W are the
channels and pixels under an output channel, and weight, with C, U and V.
#}
// Every output of a tile is made from most of its products, and is rounded as coarsely as the largest of them. So a
// huge value, an infinity or a NaN would spoil outputs that do not read it. Those are convolved directly instead.
const SIDE = {{ side }}u;
// That rounding is up to 1e-6 of the product. These shares of it trade the error that is let through against speed.
const STRICT_SHARE = 0x1p-7f;
const LOOSE_SHARE = 0x1p-12f;
var<private> largest_product: f32;
var<private> outputs: array<f32, SIDE * SIDE>;

fn cell(at: Offsets, corner: vec2<u32>, row: u32, column: u32) -> f32 {
    let product = load_source(at.source + row * p.source_A + column * p.source_B);
    largest_product = max(largest_product, abs(product));
    return product;
}

fn finish(at: Offsets, corner: vec2<u32>, row: u32, column: u32, value: f32) { outputs[row * SIDE + column] = value; }

fn store_tile(at: Offsets, corner: vec2<u32>) {
    // These have a bit for each output.
    var inside = 0u;
    var spoiled = select(0xffffu, 0u, is_finite(largest_product));
{% for output in range(side * side) %}
    inside |= select(0u, {{ 2 ** output }}u, all(place_of(corner, {{ output }}u) < vec2(p.j, p.i)));
    spoiled |= select({{ 2 ** output }}u, 0u, is_finite(outputs[{{ output }}]));
{% endfor %}
    // An output is sound if it, or the sum of its terms' sizes, is at least this large. An outlier dwarfs whole rows of
    // outputs, whereas one alone is often small by chance, and checking it holds up its subgroup.
    let strict = largest_product * STRICT_SHARE;
    let least = select(largest_product * LOOSE_SHARE, strict, countOneBits(outputs_below(strict)) >= SIDE);
    let small = outputs_below(least);
    // Nearly every small output has only cancelled by chance, which its first few terms show.
    for (var rest = small & inside & ~spoiled; rest != 0u; rest &= rest - 1u) {
        let output = firstTrailingBit(rest);
        if add_terms(at, place_of(corner, output), bitcast<u32>(least)).sizes < least { spoiled |= 1u << output; }
    }
{% for output in range(side * side) %}
    if (inside & ~spoiled & {{ 2 ** output }}u) != 0u { store_output(at, place_of(corner, {{ output }}u), outputs[{{ output }}]); }
{% endfor %}
    for (var rest = spoiled & inside; rest != 0u; rest &= rest - 1u) {
        let place = place_of(corner, firstTrailingBit(rest));
        store_output(at, place, add_terms(at, place, 0x7f800000u).sum);
    }
}

fn outputs_below(size: f32) -> u32 {
    var bits = 0u;
{% for output in range(side * side) %}
    bits |= select(0u, {{ 2 ** output }}u, abs(outputs[{{ output }}]) < size);
{% endfor %}
    return bits;
}

fn place_of(corner: vec2<u32>, output: u32) -> vec2<u32> { return corner + vec2(output % SIDE, output / SIDE); }

fn store_output(at: Offsets, place: vec2<u32>, value: f32) { emit_out(along_j(along_i(at, place.y), place.x), value); }

struct Terms { sum: f32, sizes: f32 }

// Stops at a NaN, or once the sizes' bits pass `enough`. It starts in the middle of the window, which is seldom padding.
fn add_terms(at: Offsets, output: vec2<u32>, enough: u32) -> Terms {
    const KERNEL = {{ size - side + 1 }}u;
    var terms = Terms();
    for (var turn = 0u; turn < KERNEL * KERNEL; turn++) {
        let tap = (turn + KERNEL * KERNEL / 2u) % (KERNEL * KERNEL);
        let place = output + vec2(tap % KERNEL, tap / KERNEL) - vec2(p.left, p.top);
        let is_inside = all(place < vec2(p.image_size_W, p.image_size_H));
        let pixel = at.image + select(0u, place.y * p.image_H + place.x * p.image_W, is_inside);
        let weights = at.weight + tap / KERNEL * p.weight_U + tap % KERNEL * p.weight_V;
        for (var first = 0u; first < p.image_size_C; first += 4u) {
{% for lane in range(4) %}
            let term{{ lane }} = term_at(pixel, weights, first + {{ lane }}u, is_inside);
{% endfor %}
            let four = vec4(term0, term1, term2, term3);
            terms = Terms(terms.sum + dot(four, vec4(1.0)), terms.sizes + dot(abs(four), vec4(1.0)));
            if magnitude_bits(terms.sizes) > enough { return terms; }
        }
    }
    return terms;
}

fn term_at(pixel: u32, weights: u32, channel: u32, is_inside: bool) -> f32 {
    let within = min(channel, p.image_size_C - 1u);
    let term = select(hidden_zero(), load_image(pixel + within * p.image_C), is_inside) * load_weight(weights + within * p.weight_C);
    return select(0.0, term, channel == within);
}
