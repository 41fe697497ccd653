{#
Labels: o, sets of boxes; r, the boxes of a set, the best first; F, a box's four fields.
`standing` says which boxes no earlier block has suppressed. It is not read for the first block.
#}
var<workgroup> block_boxes: array<vec4<f32>, {{ threads }}>;
// For each box of the block, a bit for each earlier one that overlaps it, and its own bit if it has fallen already.
var<workgroup> rivals: array<vec4<u32>, {{ 2 * threads }}>;

fn box_at(at: Offsets) -> vec4<f32> {
    return vec4({% for field in range(4) %}load_boxes(at.boxes + {{ field }}u * p.boxes_F){{ ", " if not loop.last }}{% endfor %});
}

fn area_of(sides: vec2<f32>) -> f32 { return hidden(sides.x * sides.y, from_bits(p.zero)); }

// Each step is rounded by itself, as on a CPU. Only a close call is worth an exact division.
fn overlaps(a: vec4<f32>, b: vec4<f32>) -> bool {
    let both = area_of(max(min(a.zw, b.zw) - max(a.xy, b.xy), vec2(0.0)));
    let either = hidden(area_of(a.zw - a.xy) + area_of(b.zw - b.xy), from_bits(p.zero)) - both;
    let margin = both - from_bits(p.threshold) * either;
    if abs(margin) < 1e-6 * both { return is_less(from_bits(p.threshold), refined_quotient(both, either)); }
    return is_negative(-margin) & (both > 0.0);
}

// A bit for each of the block's first `count` boxes that overlaps this one, in four words from word `first`.
fn overlapping(own: vec4<f32>, first: u32, count: u32) -> vec4<u32> {
    var bits = vec4(0u);
    let others = (first + vec4(0u, 1u, 2u, 3u)) * 32u;
    for (var bit = 0u; bit < 32u && others.x + bit < count; bit++) {
        let found = vec4({% for word in "xyzw" %}overlaps(block_boxes[others.{{ word }} + bit], own){{ ", " if not loop.last }}{% endfor %});
        bits |= vec4<u32>(found & (others + bit < vec4(count))) << vec4(bit);
    }
    return bits;
}

// The bit of one box, if it is in the four words from word `first`.
fn bit_of(box: u32, first: u32) -> vec4<u32> { return vec4<u32>(first + vec4(0u, 1u, 2u, 3u) == vec4(box >> 5u)) << vec4(box & 31u); }

fn is_standing(at: Offsets) -> bool { return p.first == 0u || load_standing(at.standing) != 0; }

// Settles the block of boxes from p.first. Every workgroup does that for itself, so that none waits for another: the
// first then writes the verdicts, and each of the others strikes out what the survivors overlap in one later block.
fn run(group: u32, thread: u32) {
    let line = along_o(origin(), group / p.blocks);
    let count = min(p.r - p.first, {{ threads }}u);
    let own = along_r(line, p.first + min(thread, count - 1u));
    let own_box = box_at(own);
    block_boxes[thread] = own_box;
    workgroupBarrier();
    let earlier = select(0u, thread, is_standing(own) & (thread < count));
    let fallen = u32(!is_standing(own));
    rivals[2u * thread] = overlapping(own_box, 0u, earlier) | (bit_of(thread, 0u) * fallen);
    rivals[2u * thread + 1u] = overlapping(own_box, 4u, earlier) | (bit_of(thread, 4u) * fallen);
    workgroupBarrier();

    // A bit for each box of the block that survives.
    var low = vec4(~0u);
    var high = vec4(~0u);
    for (var box = 0u; box < count; box++) {
        let falls = u32(any(((rivals[2u * box] & low) | (rivals[2u * box + 1u] & high)) != vec4(0u)));
        low ^= bit_of(box, 0u) * falls;
        high ^= bit_of(box, 4u) * falls;
    }

    let index = p.first + group % p.blocks * {{ threads }}u + thread;
    if index >= p.r { return; }
    let at = along_r(line, index);
    if group % p.blocks == 0u {
        emit_out(at, any(((bit_of(thread, 0u) & low) | (bit_of(thread, 4u) & high)) != vec4(0u)));
    } else if is_standing(at) {
        let struck = (overlapping(box_at(at), 0u, count) & low) | (overlapping(box_at(at), 4u, count) & high);
        store_standing(at.standing, i32(all(struck == vec4(0u))));
    }
}
