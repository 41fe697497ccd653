// The kernel mix of mix.cl, translated by wgpuops.

struct Settings {
    gain: f32,
    shift: i32,
}

struct Arguments {
    @align(16) @size(16) settings: Settings,
    count: i32,
    first_group: vec3u,
}

override workgroup_x: u32 = 64u;
override workgroup_y: u32 = 1u;
override workgroup_z: u32 = 1u;
override tile_length: u32 = 1u;

@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> y: array<f32>;
@group(0) @binding(2) var<uniform> args: Arguments;

var<workgroup> tile: array<f32, tile_length>;

@compute @workgroup_size(workgroup_x, workgroup_y, workgroup_z)
fn mix_(@builtin(global_invocation_id) global_invocation_id: vec3u, @builtin(local_invocation_id) local_id: vec3u) {
    let global_id = global_invocation_id + args.first_group * vec3u(workgroup_x, workgroup_y, workgroup_z);
    tile[local_id.x] = x[global_id.x] * args.settings.gain;
    workgroupBarrier();
    if i32(global_id.x) < args.count {
        var value = 1u;
        y[global_id.x] = tile[workgroup_x - value - local_id.x] + f32(args.settings.shift);
    }
}
