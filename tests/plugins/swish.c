// The custom operator lab:Swish, y = x / (1 + exp(-beta x)), for ONNX Runtime 1.17 or later.
#include <math.h>
#include <onnxruntime_c_api.h>
#include <stdlib.h>

#ifndef SCALE
#define SCALE 1
#endif
#define TRY(call)                    \
  do {                               \
    OrtStatus* status = api->call;   \
    if (status) return status;       \
  } while (0)

static const OrtApi* api;

static const char* name(const OrtCustomOp* op) { return "Swish"; }
static const char* provider(const OrtCustomOp* op) { return NULL; }
static size_t one(const OrtCustomOp* op) { return 1; }
static int first_version(const OrtCustomOp* op) { return 1; }
static int last_version(const OrtCustomOp* op) { return 1 << 30; }
static ONNXTensorElementDataType type(const OrtCustomOp* op, size_t at) { return ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT; }
static OrtCustomOpInputOutputCharacteristic required(const OrtCustomOp* op, size_t at) { return INPUT_OUTPUT_REQUIRED; }
static OrtMemType memory(const OrtCustomOp* op, size_t at) { return OrtMemTypeDefault; }

static OrtStatus* create(const OrtCustomOp* op, const OrtApi* given, const OrtKernelInfo* info, void** kernel) {
  return api->KernelInfoGetAttribute_float(info, "beta", (float*)(*kernel = malloc(sizeof(float))));
}

static OrtStatus* compute(void* kernel, OrtKernelContext* context) {
  const OrtValue* input;
  OrtValue* output;
  OrtTensorTypeAndShapeInfo* info;
  int64_t shape[8];
  size_t rank, count;
  float *x, *y;
  TRY(KernelContext_GetInput(context, 0, &input));
  TRY(GetTensorTypeAndShape(input, &info));
  TRY(GetDimensionsCount(info, &rank));
  TRY(GetDimensions(info, shape, 8));
  TRY(GetTensorShapeElementCount(info, &count));
  api->ReleaseTensorTypeAndShapeInfo(info);
  TRY(KernelContext_GetOutput(context, 0, shape, rank, &output));
  TRY(GetTensorMutableData((OrtValue*)input, (void**)&x));
  TRY(GetTensorMutableData(output, (void**)&y));
  for (size_t at = 0; at < count; ++at) y[at] = SCALE * x[at] / (1 + expf(-*(float*)kernel * x[at]));
  return NULL;
}

static OrtStatus* infer_shape(const OrtCustomOp* op, OrtShapeInferContext* context) {
  OrtTensorTypeAndShapeInfo* info;
  TRY(ShapeInferContext_GetInputTypeShape(context, 0, &info));
  return api->ShapeInferContext_SetOutputTypeShape(context, 0, info);
}

#ifdef __cplusplus
extern "C"
#endif
OrtStatus* RegisterCustomOps(OrtSessionOptions* options, const OrtApiBase* base) {
  static OrtCustomOp op;
  OrtCustomOpDomain* domain;
  api = base->GetApi(op.version = 17);
  op.GetName = name, op.GetExecutionProviderType = provider;
  op.GetStartVersion = first_version, op.GetEndVersion = last_version;
  op.GetInputTypeCount = op.GetOutputTypeCount = one;
  op.GetInputType = op.GetOutputType = type;
  op.GetInputCharacteristic = op.GetOutputCharacteristic = required;
  op.GetInputMemoryType = memory;
  op.CreateKernelV2 = create, op.KernelComputeV2 = compute, op.KernelDestroy = free;
#ifndef NO_SHAPES
  op.InferOutputShapeFn = infer_shape;
#endif
  TRY(CreateCustomOpDomain("lab", &domain));
  TRY(CustomOpDomain_Add(domain, &op));
  return api->AddCustomOpDomain(options, domain);
}
