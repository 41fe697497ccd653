// Evaluates an expression at every element. All loads come before any store, so they overlap.
fn run(group: u32, thread: u32) {
    let first = (group * 256u + thread) * 1u;
    let index0 = first + 0u;
    let at0 = along_i(origin(), min(index0, p_i() - 1u));
    let value0 = read_out(at0);
    if index0 < p_i() { store_out(at0.out, value0); }
}

@compute @workgroup_size(256)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    // One axis of a grid holds at most 65,535 workgroups, so long grids are folded in two.
    let group = id.y * p_grid_columns() + id.x;
    if group < p_groups() {
        run(group, thread);
    }
}

struct Offsets {
    out: u32,
    out_in0: u32,
    out_in1: u32,
}

fn origin() -> Offsets { return Offsets(p_out_offset(), p_out_in0_offset(), p_out_in1_offset()); }

fn along_i(start: Offsets, index: u32) -> Offsets {
    var at = start;
    let rest0 = index;
    at.out += rest0 * p_out_i0();
    at.out_in0 += rest0 * p_out_in0_i0();
    at.out_in1 += rest0 * p_out_in1_i0();
    return at;
}

@group(0) @binding(0) var<storage, read_write> out_data: array<f32>;
fn store_out(offset: u32, value: f32) {
    out_data[offset] = f32(value);
}

@group(0) @binding(1) var<storage, read> out_in0_data: array<f32>;
fn load_out_in0(offset: u32) -> f32 { return f32(out_in0_data[offset]); }

@group(0) @binding(2) var<storage, read> out_in1_data: array<f32>;
fn load_out_in1(offset: u32) -> f32 { return f32(out_in1_data[offset]); }

fn compute_out(x0: f32, x1: f32, ) -> f32 {
    let v0 = x0 + x1;
    return v0;
}

fn read_out(at: Offsets) -> f32 {
    let x0 = load_out_in0(at.out_in0);
    let x1 = load_out_in1(at.out_in1);
    return f32(
        compute_out(x0, x1, ),
    );
}

override P_grid_columns: u32; fn p_grid_columns() -> u32 { return P_grid_columns; }
override P_groups: u32; fn p_groups() -> u32 { return P_groups; }
override P_i: u32; fn p_i() -> u32 { return P_i; }
override P_out_i0: u32; fn p_out_i0() -> u32 { return P_out_i0; }
override P_out_in0_i0: u32; fn p_out_in0_i0() -> u32 { return P_out_in0_i0; }
override P_out_in0_offset: u32; fn p_out_in0_offset() -> u32 { return P_out_in0_offset; }
override P_out_in1_i0: u32; fn p_out_in1_i0() -> u32 { return P_out_in1_i0; }
override P_out_in1_offset: u32; fn p_out_in1_offset() -> u32 { return P_out_in1_offset; }
override P_out_offset: u32; fn p_out_offset() -> u32 { return P_out_offset; }
