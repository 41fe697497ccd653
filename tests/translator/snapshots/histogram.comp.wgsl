// The kernel main of histogram.comp, translated by wgpuops.

struct Range {
    count: u32,
    low: f32,
    high: f32,
}

struct Arguments {
    @align(16) @size(16) range: Range,
    first_group: vec3u,
    runtime_zero: u32,
}

override bins: i32 = 16;

@group(0) @binding(0) var<storage, read> values: array<f32>;
@group(0) @binding(1) var<storage, read_write> counts: array<atomic<u32>>;
@group(0) @binding(2) var<uniform> args: Arguments;

// x itself, but a driver cannot know that, and so cannot simplify the arithmetic around it.
fn opaque(x: f32, zero: u32) -> f32 { return bitcast<f32>(bitcast<u32>(x) + zero); }

@compute @workgroup_size(64, 1, 1)
fn main(@builtin(global_invocation_id) global_invocation_id: vec3u) {
    let global_id = global_invocation_id + args.first_group * vec3u(64u, 1u, 1u);
    let i = global_id.x;
    if i >= args.range.count {
        return;
    }
    let position = (values[i] - args.range.low) / opaque(args.range.high - args.range.low, args.runtime_zero);
    let bin = min(max(i32(floor(position * opaque(f32(bins), args.runtime_zero))), 0), bins - 1);
    atomicAdd(&counts[bin], 1u);
}
