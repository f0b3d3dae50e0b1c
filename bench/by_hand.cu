// What a CUDA programmer would write first, for gpu_code.py to set Hotfuse's code beside. Blocks
// have 256 threads. Sizes are arguments, as they are for Hotfuse, apart from the network's.

constexpr int kThreads = 256;

__device__ float warp_sum(float x) {
  for (int distance = 16; distance > 0; distance /= 2) x += __shfl_xor_sync(~0U, x, distance);
  return x;
}

template <class Combine>
__device__ float block_reduce(float x, Combine combine) {
  __shared__ float parts[kThreads / 32];
  for (int distance = 16; distance > 0; distance /= 2) {
    x = combine(x, __shfl_xor_sync(~0U, x, distance));
  }
  __syncthreads();
  if (threadIdx.x % 32 == 0) parts[threadIdx.x / 32] = x;
  __syncthreads();
  x = parts[0];
  for (int i = 1; i < kThreads / 32; ++i) x = combine(x, parts[i]);
  return x;
}

__device__ float block_sum(float x) {
  return block_reduce(x, [](float a, float b) { return a + b; });
}

/// The first step, whose corrections the host would work out.
__device__ void update(float& p, float g, float& m, float& v) {
  m += 0.1F * (g - m);
  v += 0.001F * (g * g - v);
  p -= 1e-3F * (m * 10.0F) / (sqrtf(v * 1000.0F) + 1e-8F);
}

extern "C" __global__ void adam(float* p, const float* g, float* m, float* v, int size) {
  const int i = blockIdx.x * kThreads + threadIdx.x;
  if (i >= size) return;
  float value = p[i], mean = m[i], square = v[i];
  update(value, g[i], mean, square);
  p[i] = value;
  m[i] = mean;
  v[i] = square;
}

extern "C" __global__ void chain(float* out, const float* x, const float* scale, const float* bias,
                                 const float* residual, int width) {
  const size_t row = size_t{blockIdx.x} * width;
  for (int i = threadIdx.x; i < width; i += kThreads) {
    const float z = x[row + i] * scale[i] + bias[i];
    out[row + i] =
        0.5F * z * (1 + tanhf(0.7978845608F * (z + 0.044715F * z * z * z))) + residual[row + i];
  }
}

extern "C" __global__ void softmax(float* out, const float* x, int width) {
  x += size_t{blockIdx.x} * width;
  out += size_t{blockIdx.x} * width;
  float peak = x[0];
  for (int i = threadIdx.x; i < width; i += kThreads) peak = fmaxf(peak, x[i]);
  peak = block_reduce(peak, [](float a, float b) { return fmaxf(a, b); });
  float sum = 0;
  for (int i = threadIdx.x; i < width; i += kThreads) sum += expf(x[i] - peak);
  const float factor = 1 / block_sum(sum);
  for (int i = threadIdx.x; i < width; i += kThreads) out[i] = expf(x[i] - peak) * factor;
}

extern "C" __global__ void layer_norm(float* out, const float* x, const float* scale,
                                      const float* bias, int width) {
  x += size_t{blockIdx.x} * width;
  out += size_t{blockIdx.x} * width;
  float sum = 0;
  for (int i = threadIdx.x; i < width; i += kThreads) sum += x[i];
  const float mean = block_sum(sum) / width;
  float squares = 0;
  for (int i = threadIdx.x; i < width; i += kThreads) squares += (x[i] - mean) * (x[i] - mean);
  const float factor = 1 / sqrtf(block_sum(squares) / width + 1e-5F);
  for (int i = threadIdx.x; i < width; i += kThreads) {
    out[i] = (x[i] - mean) * factor * scale[i] + bias[i];
  }
}

// mlp_adam. A thread has one sample. Each layer's weight and then its bias lie in one array.

constexpr int kLayers = 8;
constexpr int kWidth = 10;
constexpr int kParameters = 3 * kWidth + (kLayers - 2) * (kWidth + 1) * kWidth + kWidth + 1;

__device__ constexpr int inputs_of(int layer) { return layer == 0 ? 2 : kWidth; }
__device__ constexpr int outputs_of(int layer) { return layer == kLayers - 1 ? 1 : kWidth; }

/// Each warp writes a row of `partials`.
extern "C" __global__ void mlp_gradients(float* partials, const float* params, const float* x,
                                         const float* y, int batch) {
  __shared__ float weights[kParameters];
  for (int i = threadIdx.x; i < kParameters; i += kThreads) weights[i] = params[i];
  __syncthreads();
  const int sample = blockIdx.x * kThreads + threadIdx.x;
  const int row = min(sample, batch - 1);
  float h[kLayers + 1][kWidth] = {{x[2 * row], x[2 * row + 1]}};
  int at = 0;
#pragma unroll
  for (int layer = 0; layer < kLayers; ++layer) {
    const int in = inputs_of(layer), out = outputs_of(layer);
#pragma unroll
    for (int o = 0; o < out; ++o) {
      float sum = weights[at + in * out + o];
#pragma unroll
      for (int i = 0; i < in; ++i) sum += h[layer][i] * weights[at + i * out + o];
      h[layer + 1][o] = layer + 1 < kLayers ? fmaxf(sum, 0) : sum;
    }
    at += (in + 1) * out;
  }
  partials += sample / 32 * kParameters;
  float delta[kWidth] = {sample < batch ? 2 * (h[kLayers][0] - y[row]) / batch : 0};
#pragma unroll
  for (int layer = kLayers - 1; layer >= 0; --layer) {
    const int in = inputs_of(layer), out = outputs_of(layer);
    at -= (in + 1) * out;
    float before[kWidth] = {};
#pragma unroll
    for (int i = 0; i <= in; ++i) {
#pragma unroll
      for (int o = 0; o < out; ++o) {
        const float sum = warp_sum(i < in ? h[layer][i] * delta[o] : delta[o]);
        if (threadIdx.x % 32 == 0) partials[at + i * out + o] = sum;
        if (i < in) before[i] += weights[at + i * out + o] * delta[o];
      }
    }
#pragma unroll
    for (int i = 0; i < in; ++i) delta[i] = h[layer][i] > 0 ? before[i] : 0;
  }
}

extern "C" __global__ void mlp_update(float* p, const float* partials, float* m, float* v,
                                      int warps) {
  const int i = blockIdx.x * kThreads + threadIdx.x;
  if (i >= kParameters) return;
  float g = 0;
  for (int warp = 0; warp < warps; ++warp) g += partials[warp * kParameters + i];
  update(p[i], g, m[i], v[i]);
}
