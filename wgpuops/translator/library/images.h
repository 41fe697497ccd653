// An image is a buffer of 4-vectors, row by row, with its size in the uniform. S is the type of a lane.

template <class C> inline int index_in(C size, C at) {
    return __lanes<C>() == 1 ? at : __lanes<C>() == 2 ? at.y * size.x + at.x : (at.z * size.y + at.y) * size.x + at.x;
}
template <class C> inline bool is_inside(C size, C at) { return all_lanes(UINT(C)(at) < UINT(C)(size)); }

// Outside the image, a read gives zero and a write does nothing.
template <class S, class G, class C> vec<S, 4> read_texel(G image, C at) {
    if (!is_inside(__size(image), at)) return vec<S, 4>(0);
    return __texels<S>(image)[index_in(__size(image), at)];
}
template <class S, class G, class C> void write_texel(G image, C at, vec<S, 4> value) {
    if (is_inside(__size(image), at)) __texels<S>(image)[index_in(__size(image), at)] = value;
}

template <class C> C addressed(C size, uint mode [[specialised]], C at) {
    if (mode == CLK_ADDRESS_CLAMP_TO_EDGE) return clamp(at, C(0), size - 1);
    if (mode == CLK_ADDRESS_REPEAT) return modulo(at, size);
    if (mode != CLK_ADDRESS_MIRRORED_REPEAT) return at;
    C folded = modulo(at, 2 * size);
    return min(folded, 2 * size - 1 - folded);
}
template <class S, class G, class C> inline vec<S, 4> read_addressed(G image, uint how, C at) {
    return read_texel<S>(image, __is_known(how) && ((how & 14) == CLK_ADDRESS_CLAMP || (how & 14) == CLK_ADDRESS_NONE)
        ? at : addressed(__size(image), how & 14, at));
}

template <class S, class G, class C> vec<S, 4> sample_texels(G image, uint how [[specialised]], C point) {
    if (how & CLK_NORMALIZED_COORDS_TRUE) point *= C(__size(image));
    if (!(how & CLK_FILTER_LINEAR) || !__is_float<S>()) return read_addressed<S>(image, how, INT(C)(floor(point)));
    C corner = floor(point - 0.5f);
    C share = point - 0.5f - corner;
    float4 sum = 0.0f;
    for (int i = 0; i < (1 << __lanes<C>()); i++) {
        INT(C) side = INT(C)(int3(i, i >> 1, i >> 2) & 1);
        C weight = select(1.0f - share, share, side == 1);
        float product = __lanes<C>() == 1 ? weight : __lanes<C>() == 2 ? weight.x * weight.y : weight.x * weight.y * weight.z;
        sum += product * float4(read_addressed<S>(image, how, INT(C)(corner) + side));
    }
    return vec<S, 4>(sum);
}

// Coordinates as the image's own number of axes; OpenCL gives a 3-D image four.
#define POINT(S, at) __like<S, decltype(__size(image))>(at)
template <class S, class G, class C> inline vec<S, 4> read_sampled(G image, uint how, C at) {
    return __is_float<C>() ? sample_texels<S>(image, how, POINT(float, at)) : read_addressed<S>(image, how, POINT(int, at));
}
template <class S, class G, class C> inline vec<S, 4> read_plain(G image, C at) {
    return read_texel<S>(image, POINT(int, at));
}
template <class S, class G, class C> inline void write_plain(G image, C at, vec<S, 4> value) {
    write_texel<S>(image, POINT(int, at), value);
}
template <class G> inline int image_extent(G image, int axis) {
    return __lanes<decltype(__size(image))>() == 1 ? __size(image) : __size(image)[axis];
}
