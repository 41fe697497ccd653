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

fn overlaps(a: vec4<f32>, b: vec4<f32>) -> bool {
    let sides = min(a.zw, b.zw) - max(a.xy, b.xy);
    if !all(sides > vec2(0.0)) { return false; }
    // Each area is rounded by itself, as on a CPU.
    let zero = from_bits(p.zero);
    let both = hidden(sides.x * sides.y, zero);
    let areas = hidden((a.z - a.x) * (a.w - a.y), zero) + hidden((b.z - b.x) * (b.w - b.y), zero);
    return is_less(from_bits(p.threshold), refined_quotient(both, hidden(areas, zero) - both));
}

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
    let has_fallen = !is_standing(own);
{% for word in range(8) %}
    let word{{ word }} = rivals_among({{ word }}u, own_box, thread, has_fallen);
{% endfor %}
    rivals[2u * thread] = vec4(word0, word1, word2, word3);
    rivals[2u * thread + 1u] = vec4(word4, word5, word6, word7);
    workgroupBarrier();

    let index = p.first + group % p.blocks * {{ threads }}u + thread;
    let at = along_r(line, min(index, p.r - 1u));
    let later_box = box_at(at);
    let is_later = group % p.blocks != 0u;
    var stands = is_standing(at);
    var low = vec4(~0u);
    var high = vec4(~0u);
    for (var other = 0u; other < count; other++) {
        if any(((rivals[2u * other] & low) | (rivals[2u * other + 1u] & high)) != vec4(0u)) {
            let bit = vec4(1u << (other & 31u));
            low &= ~select(vec4(0u), bit, vec4(other >> 5u) == vec4(0u, 1u, 2u, 3u));
            high &= ~select(vec4(0u), bit, vec4(other >> 5u) == vec4(4u, 5u, 6u, 7u));
            stands &= is_later | (other != thread);
        } else if is_later && stands {
            stands = !overlaps(block_boxes[other], later_box);
        }
    }
    if index >= p.r { return; }
    if is_later { store_standing(at.standing, i32(stands)); } else { emit_out(at, stands); }
}

fn rivals_among(word: u32, own: vec4<f32>, thread: u32, has_fallen: bool) -> u32 {
    if has_fallen { return u32(word == (thread >> 5u)) << (thread & 31u); }
    var bits = 0u;
    for (var other = 32u * word; other < min(32u * word + 32u, thread); other++) {
        bits |= u32(overlaps(block_boxes[other], own)) << (other & 31u);
    }
    return bits;
}
