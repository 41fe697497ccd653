// The kernel saxpy of saxpy.cl, translated by wgpuops.

struct Arguments {
    a: f32,
    n: i32,
    first_group: vec3u,
}

override workgroup_x: u32 = 64u;
override workgroup_y: u32 = 1u;
override workgroup_z: u32 = 1u;

@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> y: array<f32>;
@group(0) @binding(2) var<uniform> args: Arguments;

// y = a * x + y
@compute @workgroup_size(workgroup_x, workgroup_y, workgroup_z)
fn saxpy(@builtin(global_invocation_id) global_invocation_id: vec3u) {
    let global_id = global_invocation_id + args.first_group * vec3u(workgroup_x, workgroup_y, workgroup_z);
    let i = i32(global_id.x);
    if i < args.n {
        y[i] = args.a * x[i] + y[i];
    }
}
