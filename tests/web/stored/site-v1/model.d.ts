// Exported by wgpuops.

declare global {
  // TypeScript's DOM library or @webgpu/types fills these in.
  interface GPUBuffer {
    readonly size: number;
  }
  interface GPUDevice {}
}

export interface Port {
  readonly name: string;
  readonly shape: readonly number[];
  readonly dtype: "float32" | "float16" | "bool" | "int32" | "uint32" | "int16" | "uint16" | "int8" | "uint8";
}

/** Elements are in row-major order. A GPUBuffer holds them in the dtype itself, and needs the usage COPY_SRC. */
export interface NamedInputs {
  /** float32[3] */
  "x": Float32Array | GPUBuffer;
}

export type Inputs = [NamedInputs["x"]];

export type Outputs = [
  Float32Array, // "output": float32[3]
];

export interface Model {
  readonly inputs: readonly Port[];
  readonly outputs: readonly Port[];
  readonly device: GPUDevice;
  readonly shaders: readonly { name: string; source: string }[];
  /** How many dispatches one run makes. */
  readonly dispatches: number;
  /** Calls may overlap. Inputs are copied before the call returns. */
  run(...inputs: Inputs | [NamedInputs]): Promise<Outputs>;
  /** The outputs in new buffers, without waiting for the GPU. They are the caller's to destroy. */
  runToBuffers(...inputs: Inputs | [NamedInputs]): Promise<[GPUBuffer]>;
  /** Frees the model's GPU memory, and its device unless that was given to `load`. */
  dispose(): void;
}

export interface LoadOptions {
  /** By default, the model opens a device of its own. */
  device?: GPUDevice;
  /** Bytes of weights downloaded so far, and in all. */
  onProgress?: (progress: { loaded: number; total: number }) => void;
  signal?: AbortSignal;
  /** Used in place of the global `fetch`: for credentials, a cache or another host. */
  fetch?: (url: URL, init: { signal?: AbortSignal }) => Promise<Response>;
}

export function load(options?: LoadOptions): Promise<Model>;
