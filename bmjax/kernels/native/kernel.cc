// The native back end's entry: choose a method, and share blocks of chains among threads.
#include <condition_variable>
#include <exception>
#include <mutex>
#include <thread>

#include "choices.h"
#include "flips.h"
#include "narrow.h"
#include "real.h"
#include "xla/ffi/api/ffi.h"

#define EXPORTED extern "C" __attribute__((visibility("default")))

namespace {

using Stop = std::atomic<bool>;
constexpr double WORTH_A_THREAD = 3e5;  // processor cycles
constexpr int FRESH_EVERY = 64;         // stages, between energies that are added up again

// Call `task` for each number below `count`. On a busy machine a thread may start too late to find
// any work, so the caller waits for the tasks, and not for the threads.
template <class Task>
void in_parallel(int threads, int64_t count, Task task) {
  struct Shared {
    std::atomic<int64_t> next{0};
    int64_t finished = 0;
    std::exception_ptr failure;
    std::mutex lock;
    std::condition_variable changed;
  };
  const auto shared = std::make_shared<Shared>();
  auto work = [shared, count, &task] {
    for (int64_t number; (number = shared->next++) < count;) {
      std::exception_ptr failure;
      try {
        task(number);
      } catch (...) {
        failure = std::current_exception();
      }
      const std::lock_guard guard(shared->lock);
      if (failure) shared->failure = failure;
      if (++shared->finished == count) shared->changed.notify_one();
    }
  };
  try {
    for (int64_t k = 1; k < std::min<int64_t>(threads, count); k++) std::thread(work).detach();
  } catch (const std::exception&) {  // those that did start do all the work
  }
  work();
  std::unique_lock guard(shared->lock);
  shared->changed.wait(guard, [&] { return shared->finished == count; });
  if (shared->failure) std::rethrow_exception(shared->failure);
}

int threads_for(const Problem& problem, double work) {
  return std::clamp<double>(work / WORTH_A_THREAD, 1, problem.threads);
}

// Take a block of chains through all the stages, and write their results.
template <class Chains>
void run_block(const Problem& problem, Chains chains, int64_t first, int count, float reach,
               const Stop& stop) {
  double lowest[Chains::MOST_CHAINS];
  std::fill_n(lowest, count, INF);
  const bool track = problem.records() && problem.repeats == 1;
  for (int stage = 0; stage < problem.stages; stage++) {
    for (int repeat = 0; repeat < problem.repeats; repeat++) {
      if (stop.load(std::memory_order_relaxed)) return;
      chains.cycle(problem.first_cycle + int64_t(stage) * problem.repeats + repeat, stage, track);
    }
    if (!problem.records()) continue;
    const double* energies = chains.energies((stage + 1) % FRESH_EVERY == 0);
    // Next to a huge weight that has come and gone, a running energy has lost its digits.
    const float temperature = problem.temperature(first, stage);
    auto lost = [&](double energy) { return reach > 256 * (std::abs(energy) + temperature); };
    if (std::any_of(energies, energies + count, lost)) chains.energies(true);
    bool better[Chains::MOST_CHAINS];
    for (int c = 0; c < count; c++) {
      if (problem.history) problem.history[first + c][stage] = energies[c] + problem.offset;
      better[c] = energies[c] < lowest[c];
      lowest[c] = std::min(lowest[c], energies[c]);
    }
    if (problem.best_states && std::count(better, better + count, true)) chains.keep(better);
  }
  chains.write(problem.states, false);
  if (problem.best_states) chains.write(problem.best_states, true);
  const double* energies = problem.energies ? chains.energies(true) : nullptr;
  for (int c = 0; c < count; c++) {
    if (energies) *problem.energies[first + c] = energies[c] + problem.offset;
    if (problem.best_states) *problem.best_energies[first + c] = lowest[c] + problem.offset;
  }
}

// `make(first, count)` gives a block of at most `most` chains. Blocks are even, so threads are too.
template <class Make>
void run_blocks(const Problem& problem, double work, int most, const std::vector<float>& reach,
                const Stop& stop, Make make) {
  const int threads = threads_for(problem, work);
  const int64_t rounds = (problem.chains + int64_t(most) * threads - 1) / most / threads;
  const int64_t blocks = std::min(problem.chains, rounds * threads);
  const float largest = *std::max_element(reach.begin(), reach.end());
  in_parallel(threads, blocks, [&](int64_t block) {
    if (stop.load(std::memory_order_relaxed)) return;
    const int64_t first = problem.chains * block / blocks;
    const int count = problem.chains * (block + 1) / blocks - first;
    for (int c = 0; c < count; c++) problem.begin(first + c);
    run_block(problem, make(first, count), first, count, largest, stop);
  });
}

// Rough processor cycles for all the chains by each method, from counts alone.
struct Costs {
  double entries = 0, lanes, flips;

  explicit Costs(const Problem& problem) {
    for (const Link& link : problem.links) {
      const double full =
          double(problem.groups[link.first].size) * problem.groups[link.second].size;
      entries += link.edges >= 0 ? 2 * link.edges : link.first == link.second ? full : 2 * full;
    }
    const double cycles = problem.cycles(), chains = problem.all_chains, size = problem.size;
    const double row = problem.sparse ? 0.6 * entries : entries / WIDTH;
    const double sums = entries * LANES / WIDTH * (2 * entries < size * size ? 1.3 : 0.6);
    lanes = std::ceil(chains / LANES) * (cycles + 1) * (300 + 40 * size + sums);
    flips = chains * (cycles * (100 + 9 * size + row / 6) + row / 2);
    lanes += problem.sparse ? 0 : 15 * entries;
  }
};

void run(Problem problem, const Stop& stop) {
  const bool plain = !problem.random_order && !problem.has_choices;
  const Costs costs(problem);
  const bool in_lanes = plain && problem.shared_biases && costs.lanes < costs.flips;
  const double share = double(problem.chains) / std::max(problem.all_chains, 1);
  const double work = (in_lanes ? costs.lanes : costs.flips) * share;
  const bool mostly_linked = 4 * costs.entries >= double(problem.size) * problem.size;
  if (problem.has_choices && mostly_linked && Columns::suit(problem)) {
    Columns columns(problem);
    in_parallel(threads_for(problem, costs.entries), columns.units.size(),
                [&](int64_t unit) { columns.fill(unit); });
    // A cycle of a block must be short enough for Ctrl-C.
    const double most = 4e9 / (double(problem.size) * columns.units.size());
    return run_blocks(problem, work, std::clamp<double>(most, WIDTH, Choices::MOST_CHAINS),
                      columns.reach, stop,
                      [&](auto... block) { return Choices(problem, columns, block...); });
  }
  if (!in_lanes && !problem.sparse) {
    Matrix matrix(problem);
    in_parallel(threads_for(problem, costs.entries), matrix.strips(),
                [&](int64_t strip) { matrix.fill(strip); });
    return run_blocks(problem, work, problem.random_order ? 16 : Flips::MOST_CHAINS, matrix.reach,
                      stop,
                      [&](auto... block) { return Flips(problem, nullptr, &matrix, block...); });
  }
  Graph graph(problem);
  if (problem.sparse && plain && problem.all_cycles >= 8) reorder(problem, graph);
  if (!in_lanes)
    return run_blocks(problem, work, problem.random_order ? 16 : 1, graph.reach, stop,
                      [&](auto... block) { return Flips(problem, &graph, nullptr, block...); });
  std::vector<float> biases(problem.positions);
  for (const Group& group : problem.groups)
    for (int p = group.begin; p < group.end; p++) biases[p] = problem.bias(group, 0, p);
  if (const auto narrow = Narrow::of(problem, graph, biases))
    return run_blocks(problem, work, LANES, graph.reach, stop, [&](auto... block) {
      return NarrowLanes(problem, graph, biases, *narrow, block...);
    });
  const Tiles tiles(problem, graph);
  run_blocks(problem, work, LANES, graph.reach, stop,
             [&](auto... block) { return RealLanes(problem, graph, biases, tiles, block...); });
}

}  // namespace

// Gives null, or a message. Another thread may set `stop`, which leaves the results unfinished.
EXPORTED const char* bmjax_run(const Array* arguments, int64_t argument_count, const Array* results,
                               int64_t result_count, const Stop* stop) {
  thread_local std::string message;
  try {
    run(Problem({arguments, argument_count}, {results, result_count}), *stop);
    return nullptr;
  } catch (const std::bad_alloc&) {
    return "the native kernel ran out of memory";
  } catch (const std::exception& error) {
    return (message = error.what()).c_str();
  }
}

namespace ffi = xla::ffi;

static ffi::Error from_xla(ffi::RemainingArgs arguments, ffi::RemainingRets results) {
  std::vector<Array> in, out;
  for (size_t k = 0; k < arguments.size(); k++)
    if (auto buffer = arguments.get<ffi::AnyBuffer>(k); buffer.has_value())
      in.push_back({buffer->untyped_data(), int64_t(buffer->size_bytes())});
  for (size_t k = 0; k < results.size(); k++)
    if (auto buffer = results.get<ffi::AnyBuffer>(k); buffer.has_value())
      out.push_back({(*buffer)->untyped_data(), int64_t((*buffer)->size_bytes())});
  const Stop never{false};
  const char* message = bmjax_run(in.data(), in.size(), out.data(), out.size(), &never);
  return message ? ffi::Error::InvalidArgument(message) : ffi::Error::Success();
}

#pragma GCC visibility push(default)
XLA_FFI_DEFINE_HANDLER_SYMBOL(bmjax_handler, from_xla,
                              ffi::Ffi::Bind().RemainingArgs().RemainingRets());
#pragma GCC visibility pop

// How many of AVX2 and AVX-512 this processor has. Ask the portable build.
EXPORTED int bmjax_level() {
#if defined(__x86_64__)
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                    __builtin_cpu_supports("bmi") && __builtin_cpu_supports("popcnt");
  const bool avx512 = __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl") &&
                      __builtin_cpu_supports("avx512dq");
  return avx2 + (avx2 && avx512);
#else
  return 0;
#endif
}
