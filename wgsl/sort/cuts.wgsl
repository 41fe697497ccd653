{# Variables: type (of the keys), tile (keys). Labels: o, the lines; r, along a line; t, the tiles of a line. #}
{% import "sort/merging.wgsl" as merging with context %}
{{ merging.comparison() }}
{{ merging.cut("cut_in_line", "read_keys(along_r(line, %s))", "line") }}
// Where each tile starts in the left of its two runs, which are p.length long and about to be merged.
fn run(group: u32, thread: u32) {
    let index = group * {{ threads }}u + thread;
    if index >= p.o * p.t { return; }
    let line = along_o(origin(), index / p.t);
    let start = index % p.t * {{ tile }}u;
    let first = start - start % (2u * p.length);
    let cut = cut_in_line(line, first, min(first + p.length, p.r), min(first + 2u * p.length, p.r), start - first);
    emit_cuts(along_t(line, index % p.t), i32(cut));
}
