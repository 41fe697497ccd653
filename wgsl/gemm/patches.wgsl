{#
GEMM hook: convolution. Row m is the patch of the image under one output pixel. k runs over (row, column, channel),
with the channels padded by zeros to a multiple of four, so that four steps of k always share a pixel.
In a transposed convolution the batch runs over phases: the outputs that are a whole number of strides apart.
#}
struct Cursor_a {
    image: u32,
    // The patch's top left corner. Negative coordinates wrap, so one comparison finds both edges.
    corner: vec2<u32>,
}

fn seek_a(batch: Offsets, pixel: u32) -> Cursor_a {
    let line = pixel / p.out_width;
    let image = line / p.out_height;
    let place = vec2(pixel - line * p.out_width, line - image * p.out_height);
    var corner = place * vec2(p.stride_x, p.stride_y) - vec2(p.left, p.top);
{% if side.loader.settings.phased %}
    let phase = vec2(batch_index % p.phases_x, batch_index / p.phases_x);
    corner += (phase + vec2(p.crop_left, p.crop_top)) / vec2(p.phases_x, p.phases_y);
{% endif %}
    return Cursor_a(batch.a + image * p.a_N, corner);
}

fn pixel_at(cursor: Cursor_a, k: u32) -> vec2<u32> {
    let tap = k / p.padded_channels;
    let tap_row = tap / p.kernel_width;
    return cursor.corner + vec2(tap - tap_row * p.kernel_width, tap_row) * vec2(p.dilation_x, p.dilation_y);
}

fn is_gap_a(cursor: Cursor_a, k: u32) -> bool { return any(pixel_at(cursor, k) >= vec2(p.a_size_W, p.a_size_H)); }

fn fetch_a(cursor: Cursor_a, k: u32) -> vec4<f32> {
    let channel = k - k / p.padded_channels * p.padded_channels;
    let place = pixel_at(cursor, k);
    let inside = all(place < vec2(p.a_size_W, p.a_size_H));
    let offset = cursor.image + place.y * p.a_H + place.x * p.a_W + channel * p.a_C;
    var value = vec4<f32>();
{% if side.loader.settings.in_vectors %}
    if inside { value = load_a(offset); }
{% if side.loader.settings.ragged %}
    value = select(vec4(0.0), value, channel + vec4(0u, 1u, 2u, 3u) < vec4(p.a_size_C));
{% endif %}
{% else %}
{% for lane in range(4) %}
    if inside & (channel + {{ lane }}u < p.a_size_C) { value[{{ lane }}] = load_a(offset + {{ lane }}u * p.a_C); }
{% endfor %}
{% endif %}
    return value;
}
