// Runs one job: ./runner JOB.json
// It writes outputs.bin and report.json into the job's `results` folder. All statistics are left to the host.
#include <dirent.h>
#include <sched.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "adapter.hpp"
#include "files.hpp"

namespace {

double peak_memory_mb() {
  std::ifstream status("/proc/self/status");
  for (std::string line; std::getline(status, line);) {
    if (line.rfind("VmHWM:", 0) == 0) return std::stod(line.substr(6)) * 1024 / 1e6;
  }
  return 0;
}

// How long our threads have run, and how long they have waited for a core. Zeros where the system does not say.
struct Scheduled {
  double ran = 0, waited = 0;
  Scheduled() {
    DIR* threads = opendir("/proc/self/task");
    for (dirent* entry; threads && (entry = readdir(threads));) {
      double own_ran, own_waited;
      std::ifstream times(std::string("/proc/self/task/") + entry->d_name + "/schedstat");
      if (entry->d_name[0] != '.' && times >> own_ran >> own_waited) ran += own_ran, waited += own_waited;
    }
    if (threads) closedir(threads);
  }
};

void pin(const Json& cpus) {
  cpu_set_t wanted;
  CPU_ZERO(&wanted);
  for (const Json& cpu : cpus.items()) CPU_SET(static_cast<int>(cpu.number()), &wanted);
  if (sched_setaffinity(0, sizeof wanted, &wanted)) {
    throw std::runtime_error("cannot pin threads to CPUs " + cpus.dump() + ": " + strerror(errno));
  }
}

Json pinned_cpus() {
  cpu_set_t allowed;
  Json cpus = Json::list();
  if (sched_getaffinity(0, sizeof allowed, &allowed)) return cpus;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &allowed)) cpus.add(cpu);
  }
  return cpus;
}

void time_runs(Adapter& adapter, const Json& protocol, Json& report) {
  auto timed = [&adapter] {
    const double started = now_ms();
    adapter.infer();
    return now_ms() - started;
  };
  report.set("first_run_ms", timed());
  for (int run = 0; run < protocol["warmup"].number(); ++run) adapter.infer();
  const size_t min_runs = protocol["min_runs"].number(), max_runs = protocol["max_runs"].number();
  std::vector<double> durations;
  const Scheduled before;
  const double deadline = now_ms() + protocol["min_seconds"].number() * 1e3;
  while (durations.size() < min_runs || (now_ms() < deadline && durations.size() < max_runs)) {
    durations.push_back(timed());
  }
  const Scheduled after;
  const double ran = after.ran - before.ran, waited = after.waited - before.waited;
  report.set("samples_ms", durations).set("waiting_share", ran > 0 ? Json(waited / (ran + waited)) : Json());
}

void run(const Json& job, const std::string& results, Json& report) {
  if (job["cpus"]) pin(job["cpus"]);  // before the runtime starts its threads, which inherit it
  const Json setup = Json(job["setup"]).set("profile", job["timing"].has("profile"));
  const std::vector<std::string> input_names = setup["inputs"].texts(), output_names = setup["outputs"].texts();
  std::ifstream inputs(job["inputs"] ? job["inputs"].text() : "/dev/null", std::ios::binary);
  if (!inputs) throw std::runtime_error(std::string("cannot open the inputs: ") + strerror(errno));
  report.set("idle_memory_mb", peak_memory_mb());
  const double started = now_ms();
  const std::unique_ptr<Adapter> adapter = load_model(setup);
  report.set("load_ms", now_ms() - started);
  std::ofstream outputs = create(results + "/outputs.bin");
  Sample sample;
  while (read_sample(inputs, input_names, sample)) {
    adapter->bind(sample);
    job["timing"] ? time_runs(*adapter, job["timing"], report) : adapter->infer();
    write_sample(outputs, output_names, adapter->outputs());
    if (job["timing"] || job["trace"]) break;
  }
  outputs.close();
  if (setup["profile"]) report.set("profile", adapter->profile());
  report.set("peak_memory_mb", peak_memory_mb()).set("cpus", job["cpus"] ? pinned_cpus() : Json());
  report.set("backend_used", adapter->backend_used).set("settings", adapter->settings);
  adapter->save_state();
  if (job["trace"]) adapter->trace(results);
}

}  // namespace

int main(int count, char** arguments) {
  if (count != 2) return fprintf(stderr, "usage: %s JOB.json\n", arguments[0]), 2;
  setenv("ORT_DISABLE_TELEMETRY", "1", 1);
  const Json job = Json::parse(read_file(arguments[1]));
  alarm(job["seconds"].number());  // ends it even where the link to the host has died unnoticed
  const std::string results = job["results"].text();
  mkdir(results.c_str(), 0700);
  Json report = Json::object().set("runtime_version", runtime_version());
  try {
    try {
      if (job["setup"]) run(job, results, report);
    } catch (const std::ios::failure&) {
      throw;
    } catch (const std::exception& error) {
      report.set("error", error.what());
    }
    (create(results + "/report.json") << report.dump()).close();
  } catch (const std::ios::failure&) {
    return perror("cannot write the results"), 1;
  }
}
