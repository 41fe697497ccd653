// A Kuwahara filter, which makes a photo look painted.
// SPDX-License-Identifier: Apache-2.0

// Each pixel takes the mean colour of the calmest of the four squares that meet at it.
__kernel void oil_paint(__global const uchar4* photo, __global uchar4* painting, __global const int* brush,
                        int width, int height) {
    int2 centre = (int2)(get_global_id(0), get_global_id(1));
    if (centre.x >= width || centre.y >= height) {
        return;
    }
    // With 12 x 12 pixels in a square, the sums below still fit in an int.
    int side = clamp(*brush, 1, 12);
    int count = side * side;
    int4 calmest = 0;
    int least = INT_MAX;
    for (int corner = 0; corner < 4; corner++) {
        int2 towards = (int2)(corner & 1 ? 1 : -1, corner & 2 ? 1 : -1);
        int4 colour = 0;
        int sum = 0, squares = 0;
        for (int i = 0; i < count; i++) {
            int2 at = clamp(centre + towards * (int2)(i % side, i / side), (int2)(0), (int2)(width - 1, height - 1));
            int4 pixel = convert_int4(photo[at.y * width + at.x]);
            int grey = (pixel.x + 2 * pixel.y + pixel.z) / 4;
            colour += pixel;
            sum += grey;
            squares += grey * grey;
        }
        int spread = count * squares - sum * sum;
        if (spread < least) {
            least = spread;
            calmest = colour;
        }
    }
    painting[centre.y * width + centre.x] = convert_uchar4(calmest / count);
}
