// GPUs divide by multiplying with a reciprocal, so 41 / 41 may fall short of 1. The remainder says by how many
// units in the last place. It is found in integers, where it is exact and no driver can simplify it to zero.
fn refined_quotient(a: f32, b: f32) -> f32 {
    let rough = a / b;
    let bits = bitcast<vec3<u32>>(vec3(a, b, rough));
    let exponents = (bits >> vec3(23u)) & vec3(255u);
    let digits = (bits & vec3(0x7fffffu)) | vec3(0x800000u);
    let remainder = (digits.x << (exponents.x + 150u - exponents.y - exponents.z)) - digits.y * digits.z;
    let refined = bitcast<f32>(bits.z + u32(i32(round(f32(i32(remainder)) / f32(digits.y)))));
    return select(rough, refined, all(exponents - 1u < vec3(254u)));
}

// A GPU's root may be off in the last place too, so that of 49 may fall short of 7.
fn refined_root(x: f32) -> f32 {
    let rough = sqrt(x);
    let bits = bitcast<vec2<u32>>(vec2(x, rough));
    let exponents = bits >> vec2(23u);
    let digits = (bits & vec2(0x7fffffu)) | vec2(0x800000u);
    let remainder = (digits.x << (exponents.x + 150u - 2u * exponents.y)) - digits.y * digits.y;
    let refined = bitcast<f32>(bits.y + u32(i32(round(f32(i32(remainder)) / f32(2u * digits.y)))));
    return select(rough, refined, all(exponents - 1u < vec2(254u)));
}
