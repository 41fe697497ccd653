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

// x itself, but a driver cannot know that, and so cannot simplify the arithmetic around it.
fn opaque(x: f32, zero: u32) -> f32 { return bitcast<f32>(bitcast<u32>(x) + zero); }

// x itself, but a driver cannot know that.
fn opaque2(x: vec2f, zero: u32) -> vec2f { return bitcast<vec2f>(bitcast<vec2u>(x) + zero); }

// x itself, but a driver cannot know that.
fn opaque3(x: vec3f, zero: u32) -> vec3f { return bitcast<vec3f>(bitcast<vec3u>(x) + zero); }

// x itself, but a driver cannot know that.
fn opaque4(x: vec4f, zero: u32) -> vec4f { return bitcast<vec4f>(bitcast<vec4u>(x) + zero); }
