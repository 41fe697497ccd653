struct Settings { int add; float gain; };
kernel void scale(device float* x, constant Settings& s, uint i [[thread_position_in_grid]]) { x[i] = x[i] * s.gain + s.add; }
