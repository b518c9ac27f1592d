// The native half of Model.java, which checks the arguments.
#include <jni.h>

#include <algorithm>
#include <stdexcept>

#include "my_model.hpp"

using namespace my_model;

namespace {

// Java has an exception of its own pending.
struct JavaThrew {};

void check(JNIEnv* env) {
  if (env->ExceptionCheck()) throw JavaThrew();
}

struct Native {
  JNIEnv* env;    // of the call in progress
  jobject owner;  // likewise
  std::unique_ptr<Model> model;
  const Result* result = nullptr;
  std::vector<double> values;
  std::vector<float> floats;
  std::vector<jint> pixels;

  jfloatArray floats_to_java() {
    const jfloatArray array = env->NewFloatArray(floats.size());
    check(env);
    return env->SetFloatArrayRegion(array, 0, floats.size(), floats.data()), array;
  }

  jfloatArray read(const TensorView& tensor) {
    values.resize(tensor.count());
    tensor.read(values.data());
    floats.assign(values.begin(), values.end());
    return floats_to_java();
  }

  void write(const TensorView& tensor, jfloatArray given) {
    if (!given || static_cast<size_t>(env->GetArrayLength(given)) != tensor.count()) {
      throw std::invalid_argument(tensor.name + " takes " + std::to_string(tensor.count()) + " values");
    }
    floats.resize(tensor.count());
    env->GetFloatArrayRegion(given, 0, floats.size(), floats.data());
    values.assign(floats.begin(), floats.end());
    tensor.write(values.data());
  }

  void run_network(const std::vector<TensorView>& inputs, const std::vector<TensorView>& outputs) {
    const jobjectArray given = env->NewObjectArray(inputs.size(), env->FindClass("[F"), nullptr);
    check(env);
    for (size_t index = 0; index < inputs.size(); ++index)
      env->SetObjectArrayElement(given, index, read(inputs[index]));
    const jmethodID method = env->GetMethodID(env->GetObjectClass(owner), "runNetwork", "([[F)[[F");
    check(env);
    const auto answers = static_cast<jobjectArray>(env->CallObjectMethod(owner, method, given));
    check(env);
    if (!answers || static_cast<size_t>(env->GetArrayLength(answers)) != outputs.size()) {
      throw std::invalid_argument("the Network must return " + std::to_string(outputs.size()) + " outputs");
    }
    for (size_t index = 0; index < outputs.size(); ++index) {
      write(outputs[index], static_cast<jfloatArray>(env->GetObjectArrayElement(answers, index)));
    }
  }
};

void raise(JNIEnv* env, const char* kind, std::string message) {
  std::replace_if(
      message.begin(), message.end(), [](unsigned char each) { return each > 127; }, '?');  // JNI's UTF-8 is its own
  env->ThrowNew(env->FindClass(kind), message.c_str());
}

// No C++ exception may reach Java.
template <typename Work>
auto guarded(JNIEnv* env, jobject owner, jlong handle, Work work) {
  Native& native = *reinterpret_cast<Native*>(handle);
  native.env = env, native.owner = owner;
  try {
    return work(native);
  } catch (const JavaThrew&) {
  } catch (const std::logic_error& error) {
    raise(env, "java/lang/IllegalArgumentException", error.what());
  } catch (const std::exception& error) {
    raise(env, "java/lang/IllegalStateException", error.what());
  }
  return decltype(work(native))();
}

jlong load(JNIEnv* env, jobject owner, jbyteArray path, jboolean has_network) {
  auto made = std::make_unique<Native>();
  return guarded(env, owner, reinterpret_cast<jlong>(made.get()), [&](Native& native) {
    std::string folder(env->GetArrayLength(path), '\0');
    env->GetByteArrayRegion(path, 0, folder.size(), reinterpret_cast<jbyte*>(folder.data()));
    const Network network = [&native](const auto& inputs, const auto& outputs) { native.run_network(inputs, outputs); };
    native.model = std::make_unique<Model>(folder, has_network ? network : nullptr);
    return reinterpret_cast<jlong>(made.release());
  });
}

void release(JNIEnv*, jobject, jlong handle) { delete reinterpret_cast<Native*>(handle); }

void run_on_colours(JNIEnv* env, jobject owner, jlong handle, jintArray argb, jint width, jint height) {
  guarded(env, owner, handle, [&](Native& native) {
    native.pixels.resize(size_t{1} * width * height);
    env->GetIntArrayRegion(argb, 0, native.pixels.size(), native.pixels.data());
    const auto* bytes = reinterpret_cast<const uint8_t*>(native.pixels.data());
    native.result = &native.model->infer({bytes, width, height, PixelFormat::Bgra});  // every ABI is little-endian
  });
}

void run_on_buffer(JNIEnv* env, jobject owner, jlong handle, jobject rgba, jint width, jint height, jint stride) {
  guarded(env, owner, handle, [&](Native& native) {
    const auto* bytes = static_cast<const uint8_t*>(env->GetDirectBufferAddress(rgba));
    native.result = &native.model->infer({bytes, width, height, PixelFormat::Rgba, static_cast<size_t>(stride)});
  });
}

void run_on_inputs(JNIEnv* env, jobject owner, jlong handle) {
  guarded(env, owner, handle, [](Native& native) { native.result = &native.model->infer(); });
}

// The numbers of classes, of points and of detections, and then their fields in order.
jfloatArray read_result(JNIEnv* env, jobject owner, jlong handle) {
  return guarded(env, owner, handle, [](Native& native) {
    const Result& result = *native.result;
    auto add = [&native](auto... values) { (native.floats.push_back(values), ...); };
    native.floats.clear();
    add(result.classes.size(), result.points.size(), result.detections.size());
    for (const Class& each : result.classes) add(each.index, each.score);
    for (const Point& each : result.points) add(each.x, each.y);
    for (const Detection& each : result.detections)
      add(each.index, each.score, each.left, each.top, each.right, each.bottom);
    return native.floats_to_java();
  });
}

jint input_count(JNIEnv*, jobject, jlong handle) { return reinterpret_cast<Native*>(handle)->model->inputs().size(); }

void write_input(JNIEnv* env, jobject owner, jlong handle, jint index, jfloatArray values) {
  guarded(env, owner, handle, [&](Native& native) { native.write(native.model->inputs().at(index), values); });
}

jfloatArray read_output(JNIEnv* env, jobject owner, jlong handle, jint index) {
  return guarded(env, owner, handle, [&](Native& native) { return native.read(native.model->outputs().at(index)); });
}

template <typename Function>
JNINativeMethod method(const char* name, const char* signature, Function* function) {
  return {const_cast<char*>(name), const_cast<char*>(signature), reinterpret_cast<void*>(function)};
}

}  // namespace

extern "C" JNIEXPORT jint JNI_OnLoad(JavaVM* machine, void*) {
  const JNINativeMethod methods[] = {
      method("load", "([BZ)J", load),
      method("release", "(J)V", release),
      method("runOnColours", "(J[III)V", run_on_colours),
      method("runOnBuffer", "(JLjava/nio/ByteBuffer;III)V", run_on_buffer),
      method("runOnInputs", "(J)V", run_on_inputs),
      method("readResult", "(J)[F", read_result),
      method("inputCount", "(J)I", input_count),
      method("writeInput", "(JI[F)V", write_input),
      method("readOutput", "(JI)[F", read_output),
  };
  JNIEnv* env;
  if (machine->GetEnv(reinterpret_cast<void**>(&env), JNI_VERSION_1_6) != JNI_OK) return JNI_ERR;
  const jclass model = env->FindClass("my_model/Model");
  return model && env->RegisterNatives(model, methods, std::size(methods)) == JNI_OK ? JNI_VERSION_1_6 : JNI_ERR;
}
