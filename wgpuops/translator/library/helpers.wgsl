var<workgroup> workgroup_votes: atomic<u32>;
var<workgroup> workgroup_verdict: bool;

// Whether any thread says yes, in a form that WGSL knows to be the same for all of them.
fn workgroup_any(yes: bool) -> bool {
    atomicStore(&workgroup_votes, 0u);
    workgroupBarrier();
    atomicOr(&workgroup_votes, u32(yes));
    workgroupBarrier();
    let votes = atomicOr(&workgroup_votes, 2u);
    if votes < 2u {
        workgroup_verdict = votes == 1u;
    }
    return workgroupUniformLoad(&workgroup_verdict);
}

// NVIDIA's Vulkan driver gets `%` wrong for negative numbers.
fn int_remainder(a: i32, b: i32) -> i32 {
    return a - a / b * b;
}
