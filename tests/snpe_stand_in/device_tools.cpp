// The stand-in's snpe-net-run and snpe-platform-validator. The release's number is the last line of the program's file.
// The chip is the one in /sys/devices/soc0/soc_id. A file in /sys/faults/ makes the device misbehave.
#include <dlfcn.h>
#include <onnxruntime_c_api.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <map>
#include <sstream>
#include <string>
#include <vector>

using std::string;
using Words = std::vector<string>;

string version;
std::map<string, string> given;
const OrtApi* api;

[[noreturn]] void fail(int code, const string& message) {
  printf("error_code=%d; error_message=%s; error_component=Stand-in; line_no=1; thread_id=1\n", code, message.c_str());
  exit(code == 500 ? 0 : 1);  // a status of 0 proves nothing
}

void check(OrtStatus* status) {
  if (status) fail(1, api->GetErrorMessage(status));
}

bool exists(const string& path) { return access(path.c_str(), F_OK) == 0; }
bool has(const Words& words, const string& word) { return std::count(words.begin(), words.end(), word); }
bool is_old() { return version[0] == '1'; }

string read_file(const string& path) {
  string text;
  if (FILE* file = fopen(path.c_str(), "rb")) {
    char chunk[65536];
    while (size_t size = fread(chunk, 1, sizeof chunk, file)) text.append(chunk, size);
    fclose(file);
  }
  return text;
}

void write_file(const string& path, const string& content) {
  for (size_t at = 0; (at = path.find('/', at + 1)) != string::npos;) mkdir(path.substr(0, at).c_str(), 0755);
  FILE* file = fopen(path.c_str(), "wb");
  if (!file) fail(1, "cannot write " + path);
  fwrite(content.data(), 1, content.size(), file);
  fclose(file);
}

Words split(const string& text, char separator) {
  Words words;
  std::istringstream stream(text);
  for (string word; getline(stream, word, separator);) words.push_back(word);
  return words;
}

bool on_path(const char* variable, char separator, const string& name) {
  for (const string& folder : split(getenv(variable) ? getenv(variable) : "", separator))
    if (exists(folder + "/" + name)) return true;
  return false;
}

int hexagon() {
  const std::map<int, int> by_id = {{321, 65}, {356, 66}, {415, 68}, {457, 69}, {519, 73}, {603, 73}, {557, 75}};
  const auto found = by_id.find(atoi(read_file("/sys/devices/soc0/soc_id").c_str()));
  return found == by_id.end() ? 0 : found->second;
}

bool dsp_loads(const string& stub, const string& skeleton) {
  const Words folders = split(getenv("ADSP_LIBRARY_PATH") ? getenv("ADSP_LIBRARY_PATH") : "", ';');
  return hexagon() && has(folders, "/system/lib/rfsa/adsp") && has(folders, "/dsp") &&
         on_path("LD_LIBRARY_PATH", ':', stub) && on_path("ADSP_LIBRARY_PATH", ';', skeleton);
}

bool dsp_starts() {
  const string number = std::to_string(hexagon()), rpc = hexagon() >= 68 ? "v3" : "v2";
  const string stem = (hexagon() >= 68 ? "libSnpeHtpV" : "libSnpeDspV") + number;
  const Words options = split(given["--platform_options"], ';');
  // As on a retail phone, only the unsigned process domain takes these libraries.
  if (is_old() ? !has(options, "unsignedPD:ON") : has(options, "unsignedPD:OFF")) return false;
  if (!is_old()) return dsp_loads(stem + "Stub.so", stem + "Skel.so");
  return dsp_loads("libsnpe_dsp_domains_" + rpc + ".so", "libsnpe_dsp_v" + number + "_domains_" + rpc + "_skel.so");
}

bool has_hta() { return hexagon() == 66 && on_path("LD_LIBRARY_PATH", ':', "libhta.so"); }

int validate() {
  string unit = given["--runtime"];
  const bool passes = unit == "gpu" || (dsp_loads("libcalculator.so", "libcalculator_skel.so") &&
                                        !exists("/sys/faults/fallback") && (unit == "dsp" || has_hta()));
  for (char& letter : unit) letter = toupper(letter);
  if (!passes && unit == "DSP") puts("PF_VALIDATOR: ERROR: Please use testsig if using unsigned images.");
  if (given.count("--testRuntime")) printf("Unit Test on the runtime %s: %s.\n", unit.c_str(), passes ? "Passed" : "Failed");
  return 0;
}

struct Dlc {
  std::multimap<string, Words> lines;
  string model;
  string first(const string& key) const { return lines.count(key) ? lines.find(key)->second[1] : ""; }
  std::vector<Words> all(const string& key) const {
    std::vector<Words> found;
    for (const auto& line : lines)
      if (line.first == key) found.push_back(line.second);
    return found;
  }
};

Dlc load_dlc() {
  Dlc dlc{{}, read_file(given["--container"])};
  const size_t end = dlc.model.find("\nend\n");
  if (end == string::npos) fail(311, "Dlc container is bad. Incomplete DLC is missing mandatory record: model");
  for (const string& line : split(dlc.model.substr(0, end), '\n')) dlc.lines.emplace(split(line, ' ')[0], split(line, ' '));
  if (dlc.first("DLC")[0] != version[0]) fail(312, "Dlc container has another format version");
  dlc.model.erase(0, end + 5);
  return dlc;
}

Words choose_outputs(const Dlc& dlc, Words& list) {
  Words layers = {dlc.all("layer").back()[1]}, names = split(given["--set_output_tensors"], ',');
  if (list.at(0)[0] == '#') layers = split(list[0].substr(1), ' '), list.erase(list.begin());
  if (names.empty())
    for (const Words& output : dlc.all("output"))
      if (has(layers, output[2])) names.push_back(output[1]);
  std::sort(names.begin(), names.end());
  return names;
}

string choose_unit(const Dlc& dlc, const Words& outputs) {
  const string unit = given.count("--use_gpu") ? "GPU" : given.count("--use_dsp") ? "DSP" : given.count("--use_aip") ? "AIP" : "CPU";
  const bool on_hexagon = unit == "DSP" || unit == "AIP";
  if (on_hexagon && exists("/sys/faults/fallback")) return "CPU";  // and it says nothing
  if ((on_hexagon && !dsp_starts()) || (unit == "AIP" && !has_hta())) fail(500, "Target runtime is not available.");
  if (on_hexagon && hexagon() < 69 && dlc.first("bits") == "0") fail(1002, "This DSP needs a quantized DLC.");
  if (on_hexagon && hexagon() < 68 && dlc.lines.count("per_channel")) fail(1002, "This DSP has no per-channel weights.");
  if (unit == "AIP" && is_old() && dlc.first("hta").empty()) return "DSP";
  if (unit == "DSP" && hexagon() >= 68 &&
      (dlc.first("htp") != std::to_string(hexagon()) || split(dlc.first("htp_outputs"), ',') != outputs)) {
    puts("[USER_INFO] No cache record in the DLC matches the target device. Creating a new record");
    if (!on_path("LD_LIBRARY_PATH", ':', "libSnpeHtpPrepare.so")) fail(500, "Target runtime is not available.");
  }
  for (const Words& layer : dlc.all("layer"))
    if (unit == "GPU" && layer[2] == "Softsign")
      fail(1002, "Layer parameter value is invalid. No backend could validate Op=" + layer[1] + " Type=Softsign");
  if (const string package = "libUdo" + dlc.first("udo"); package != "libUdo") {
    const bool found = on_hexagon ? on_path("ADSP_LIBRARY_PATH", ';', package + "ImplDsp.so")
                                  : on_path("LD_LIBRARY_PATH", ':', package + "ImplCpu.so");
    if (!found || !exists(given["--udo_package_path"])) fail(1, package + "Impl.so: cannot open shared object file");
  }
  return unit;
}

OrtSession* open_session(const Dlc& dlc) {
  void* library = dlopen("libSNPE.so", RTLD_NOW);
  if (!library) fail(1, dlerror());
  api = reinterpret_cast<decltype(&OrtGetApiBase)>(dlsym(library, "OrtGetApiBase"))()->GetApi(ORT_API_VERSION);
  OrtEnv* environment;
  OrtSessionOptions* options;
  OrtSession* session;
  check(api->CreateEnv(ORT_LOGGING_LEVEL_ERROR, "stand-in", &environment));
  check(api->CreateSessionOptions(&options));
  check(api->SetIntraOpNumThreads(options, 1));
  check(api->AddSessionConfigEntry(options, "session.x64quantprecision", "1"));  // or it overflows without VNNI
  check(api->CreateSessionFromArray(environment, dlc.model.data(), dlc.model.size(), options, &session));
  return session;
}

// Returns the microseconds that it took.
long infer(OrtSession* session, const Dlc& dlc, const string& line, const Words& outputs, const string& folder) {
  std::map<string, string> data;
  for (const string& entry : split(line, ' '))
    data[entry.substr(0, entry.find(":="))] = read_file(entry.substr(entry.find(":=") + 2));
  OrtMemoryInfo* memory;
  check(api->CreateCpuMemoryInfo(OrtArenaAllocator, OrtMemTypeDefault, &memory));
  const std::vector<Words> ports = dlc.all("input");
  std::vector<const char*> input_names, output_names;
  std::vector<OrtValue*> inputs, answers(outputs.size());
  for (const Words& port : ports) {
    std::vector<int64_t> shape;
    size_t size = 4;
    for (size_t at = 3; at < port.size(); ++at) shape.push_back(stol(port[at])), size *= shape.back();
    string& bytes = data[port[1]];
    if (bytes.size() != size) fail(1, "Size of input does not match network: " + port[1]);
    input_names.push_back(port[1].c_str());
    check(api->CreateTensorWithDataAsOrtValue(memory, bytes.data(), size, shape.data(), shape.size(),
                                              ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, &inputs.emplace_back()));
  }
  for (const string& name : outputs) output_names.push_back(name.c_str());
  const auto started = std::chrono::steady_clock::now();
  check(api->Run(session, nullptr, input_names.data(), inputs.data(), inputs.size(), output_names.data(), answers.size(),
                 answers.data()));
  const auto spent = std::chrono::steady_clock::now() - started;
  for (size_t index = 0; index < answers.size(); ++index) {
    OrtTensorTypeAndShapeInfo* info;
    size_t count;
    uint32_t* values;
    check(api->GetTensorTypeAndShape(answers[index], &info));
    check(api->GetTensorShapeElementCount(info, &count));
    check(api->GetTensorMutableData(answers[index], reinterpret_cast<void**>(&values)));
    if (given.count("--use_gpu"))
      for (size_t at = 0; at < count; ++at) values[at] = (values[at] + 0x1000) & ~0x1fffu;  // as fp16 stores them
    write_file(folder + "/" + outputs[index] + ".raw", string(reinterpret_cast<char*>(values), 4 * count));
    api->ReleaseValue(answers[index]);
  }
  return std::chrono::duration_cast<std::chrono::microseconds>(spent).count() + 1;
}

int run_network() {
  const Dlc dlc = load_dlc();
  Words list = split(read_file(given["--input_list"]), '\n');
  const Words outputs = choose_outputs(dlc, list);
  const string unit = choose_unit(dlc, outputs), folder = given["--output_dir"];
  OrtSession* session = open_session(dlc);
  long total = 0;
  for (size_t number = 0; number < list.size(); ++number) {
    printf("Processing DNN input(s):\n%s\n", list[number].c_str());
    total += infer(session, dlc, list[number], outputs, folder + "/Result_" + std::to_string(number));
  }
  string log = std::to_string(total / list.size()) + " " + unit;
  if (given["--profiling_level"] != "basic")
    for (const Words& layer : dlc.all("layer")) log += " " + layer[1];
  int number = 0;
  while (exists(folder + "/SNPEDiag_" + std::to_string(number) + ".log")) ++number;
  write_file(folder + "/SNPEDiag_" + std::to_string(number) + ".log", log);
  puts("Successfully executed!");
  return 0;
}

int main(int count, char** arguments) {
  setenv("ORT_DISABLE_TELEMETRY", "1", 1);
  const string program = read_file(arguments[0]);
  version = program.substr(program.rfind('\n') + 1);
  const bool validates = string(arguments[0]).find("snpe-platform-validator") != string::npos;
  Words switches = {"--help", "--version", "--use_gpu", "--use_dsp", "--use_aip"};
  Words flags = {"--container", "--input_list", "--output_dir", "--gpu_mode", "--perf_profile", "--profiling_level",
                 "--platform_options", "--udo_package_path"};
  Words profiles = {"balanced", "high_performance", "sustained_high_performance", "burst", "power_saver"};
  if (!is_old()) switches.push_back("--enable_cpu_fxp"), flags.push_back("--set_output_tensors"), profiles.push_back("low_balanced");
  if (validates) switches = {"--help", "--testRuntime"}, flags = {"--runtime", "--targetPath"};
  for (int at = 1; at < count; ++at) {
    const string flag = arguments[at];
    if (!has(switches, flag) && !(has(flags, flag) && at + 1 < count)) return printf("Invalid option %s\n", flag.c_str()), 1;
    given[flag] = has(flags, flag) ? arguments[++at] : "";
  }
  if (given.count("--help")) {
    for (const Words& words : {switches, flags, profiles})
      for (const string& word : words) printf("  [ %s ]\n", word.c_str());
    return 1;
  }
  if (validates) return validate();
  printf("SNPE v%s\n", version.c_str());
  if (given.count("--perf_profile") && !has(profiles, given["--perf_profile"])) fail(1, "Invalid perf profile");
  return given.count("--version") ? 0 : run_network();
}
