// The kernel row_norm of row_norm.metal, translated by wgpuops.

struct Settings {
    width: u32,
    gain: f32,
}

struct Arguments {
    @align(16) @size(16) settings: Settings,
    first_group: vec3u,
    runtime_zero: u32,
}

override workgroup_x: u32 = 64u;
override workgroup_y: u32 = 1u;
override workgroup_z: u32 = 1u;
override sums_length: u32 = 1u;

@group(0) @binding(0) var<storage, read> rows: array<f32>;
@group(0) @binding(1) var<storage, read_write> scaled: array<f32>;
@group(0) @binding(2) var<uniform> args: Arguments;

var<workgroup> sums: array<f32, sums_length>;

// x itself, but a driver cannot know that, and so cannot simplify the arithmetic around it.
fn opaque(x: f32, zero: u32) -> f32 { return bitcast<f32>(bitcast<u32>(x) + zero); }

@compute @workgroup_size(workgroup_x, workgroup_y, workgroup_z)
fn row_norm(@builtin(workgroup_id) workgroup_id: vec3u, @builtin(local_invocation_id) local_id: vec3u) {
    let group_id = workgroup_id + args.first_group;
    let row = group_id.x;
    let lane = local_id.x;
    let lanes = workgroup_x;
    let values = row * args.settings.width;
    var sum = 0.0;
    for (var i = lane; i < args.settings.width; i += lanes) {
        sum += rows[values + i] * rows[values + i];
    }
    sums[lane] = sum;
    workgroupBarrier();
    for (var stride = lanes / 2u; stride > 0u; stride /= 2u) {
        if lane < stride {
            sums[lane] += sums[lane + stride];
        }
        workgroupBarrier();
    }
    let scale = args.settings.gain
            * inverseSqrt(opaque(sums[0], args.runtime_zero << 1u)
            / opaque(f32(args.settings.width), args.runtime_zero) + 1e-6);
    for (var i = lane; i < args.settings.width; i += lanes) {
        scaled[row * args.settings.width + i] = rows[values + i] * scale;
    }
}
