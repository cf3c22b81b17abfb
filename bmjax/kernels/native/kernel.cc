// The native back end's entry point. It chooses a sweep, and shares blocks of chains among threads.
//
// A sweep is a class that holds a block of at most `MAX_CHAINS` chains, with four methods: `cycle`
// updates every unit once, `energies` gives the chains' energies, `save_best` remembers the states
// of some chains, and `write` copies the current or the best states out.
#include "float_sweep.h"
#include "incremental_field_sweep.h"
#include "int8_sweep.h"
#include "pair_counts.h"
#include "potts_sweep.h"
#include "sparse_product.h"
#include "threads.h"
#include "word_sweep.h"
#include "xla/ffi/api/ffi.h"

#define EXPORTED extern "C" __attribute__((visibility("default")))

namespace {

using StopFlag = std::atomic<bool>;
// A running energy drifts by rounding, so it is summed from scratch this often.
constexpr int MAX_STAGES_BETWEEN_ENERGY_SUMS = 64;
// Weights are rounded only if none is larger, so that rounding moves none by more than 0.004.
constexpr float MAX_WEIGHT_TO_ROUND = 16;

// Take the `count` chains from `first` on through all the temperatures, and write their results.
template <class Sweep>
void run_block(const Problem& problem, Sweep sweep, int64_t first, int count,
               float max_weight_bound, const StopFlag& stop) {
  double lowest[Sweep::MAX_CHAINS];
  std::fill_n(lowest, count, INF);
  const bool track_energy = problem.records_energies() && problem.repeats == 1;
  for (int stage = 0; stage < problem.stages; stage++) {
    for (int repeat = 0; repeat < problem.repeats; repeat++) {
      if (stop.load(std::memory_order_relaxed)) return;
      sweep.cycle(problem.first_cycle + int64_t(stage) * problem.repeats + repeat, stage,
                  track_energy);
    }
    if (!problem.records_energies()) continue;
    const double* energies = sweep.energies((stage + 1) % MAX_STAGES_BETWEEN_ENERGY_SUMS == 0);
    // If a huge weight was added and taken away again, a running energy has lost its digits.
    const float temperature = problem.temperature(first, stage);
    auto is_imprecise = [&](double energy) {
      return max_weight_bound > 256 * (std::abs(energy) + temperature);
    };
    if (std::any_of(energies, energies + count, is_imprecise)) sweep.energies(true);
    bool improved[Sweep::MAX_CHAINS];
    for (int c = 0; c < count; c++) {
      if (problem.history) problem.history[first + c][stage] = energies[c] + problem.offset;
      improved[c] = energies[c] < lowest[c];
      lowest[c] = std::min(lowest[c], energies[c]);
    }
    if (problem.best_states && std::count(improved, improved + count, true))
      sweep.save_best(improved);
  }
  sweep.write(problem.states, false);
  if (problem.best_states) sweep.write(problem.best_states, true);
  const double* energies = problem.energies ? sweep.energies(true) : nullptr;
  for (int c = 0; c < count; c++) {
    if (energies) *problem.energies[first + c] = energies[c] + problem.offset;
    if (problem.best_states) *problem.best_energies[first + c] = lowest[c] + problem.offset;
  }
}

// Run all the chains in blocks of at most `max_chains`, which `make_sweep(first, count)` builds.
// The blocks are of equal size, so that the threads finish together.
template <class MakeSweep>
void run_blocks(const Problem& problem, double work, int max_chains,
                const std::vector<float>& weight_bounds, const StopFlag& stop,
                MakeSweep make_sweep) {
  const int threads = threads_for(problem.threads, work);
  const int64_t rounds =
      (problem.chains + int64_t(max_chains) * threads - 1) / max_chains / threads;
  const int64_t blocks = std::min(problem.chains, rounds * threads);
  const float max_weight_bound = *std::max_element(weight_bounds.begin(), weight_bounds.end());
  in_parallel(threads, blocks, [&](int64_t block) {
    if (stop.load(std::memory_order_relaxed)) return;
    const int64_t first = problem.chains * block / blocks;
    const int count = problem.chains * (block + 1) / blocks - first;
    for (int c = 0; c < count; c++) problem.initialise(first + c);
    run_block(problem, make_sweep(first, count), first, count, max_weight_bound, stop);
  });
}

// Rough clock cycles for the whole run, with a chain in each SIMD lane and with incremental local
// fields. They depend only on counts, so that every device chooses the same sweep.
struct Costs {
  double weight_count = 0, in_lanes, incremental;

  explicit Costs(const Problem& problem) {
    for (const Link& link : problem.links) {
      const double dense_count =
          double(problem.groups[link.first].size) * problem.groups[link.second].size;
      weight_count += link.edges >= 0             ? 2 * link.edges
                      : link.first == link.second ? dense_count
                                                  : 2 * dense_count;
    }
    const double cycles = problem.cycles(), chains = problem.total_chains, size = problem.size;
    const double all_rows_cost = problem.sparse ? 0.6 * weight_count : weight_count / WIDTH;
    const double neighbour_sums_cost =
        weight_count * LANES / WIDTH * (2 * weight_count < size * size ? 1.3 : 0.6);
    in_lanes = std::ceil(chains / LANES) * (cycles + 1) * (300 + 40 * size + neighbour_sums_cost);
    incremental = chains * (cycles * (100 + 9 * size + all_rows_cost / 6) + all_rows_cost / 2);
    in_lanes += problem.sparse ? 0 : 15 * weight_count;
  }
};

template <class Weight>
void run_potts_model(const Problem& problem, const Costs& costs, double work, float max_weight,
                     const StopFlag& stop) {
  PottsWeights<Weight> weights(problem, max_weight);
  in_parallel(threads_for(problem.threads, costs.weight_count), weights.units.size(),
              [&](int64_t unit) { weights.fill(unit); });
  // A cycle of a block must be short enough for Ctrl-C.
  const double max_chains = 8e9 / (double(problem.size) * weights.units.size());
  run_blocks(problem, work, std::clamp<double>(max_chains, WIDTH, PottsSweep<Weight>::MAX_CHAINS),
             {max_weight}, stop,
             [&](auto... block) { return PottsSweep<Weight>(problem, weights, block...); });
}

// Lay the weights out for the cheapest sweep that suits the problem, and run it.
void run(Problem problem, const StopFlag& stop) {
  const bool binary_in_sequence = !problem.random_order && !problem.has_one_hot_units;
  const Costs costs(problem);
  const bool in_lanes =
      binary_in_sequence && problem.shared_biases && costs.in_lanes < costs.incremental;
  const double device_share = double(problem.chains) / std::max(problem.total_chains, 1);
  const double work = (in_lanes ? costs.in_lanes : costs.incremental) * device_share;
  const bool mostly_linked = 4 * costs.weight_count >= double(problem.size) * problem.size;
  if (problem.has_one_hot_units && mostly_linked && is_potts_model(problem)) {
    const float max_weight = max_dense_weight(problem);
    return problem.may_round && max_weight <= MAX_WEIGHT_TO_ROUND
               ? run_potts_model<int16_t>(problem, costs, work, max_weight, stop)
               : run_potts_model<float>(problem, costs, work, max_weight, stop);
  }
  for (const Link& link : problem.links) require(!link.is_folded, "states for a folded block");
  if (WordWeights::suits(problem)) {
    const WordWeights weights(problem);
    return run_blocks(problem, work, WordSweep::MAX_CHAINS, {weights.max_weight}, stop,
                      [&](auto... block) { return WordSweep(problem, weights, block...); });
  }
  if (!in_lanes && !problem.sparse) {
    Matrix matrix(problem);
    in_parallel(threads_for(problem.threads, costs.weight_count), matrix.strips(),
                [&](int64_t strip) { matrix.fill(strip); });
    return run_blocks(problem, work, problem.random_order ? 16 : IncrementalFieldSweep::MAX_CHAINS,
                      matrix.weight_bounds, stop, [&](auto... block) {
                        return IncrementalFieldSweep(problem, nullptr, &matrix, block...);
                      });
  }
  Graph graph(problem);
  if (problem.sparse && binary_in_sequence && problem.total_cycles >= 8)
    sort_by_colour(problem, graph);
  if (!in_lanes)
    return run_blocks(
        problem, work, problem.random_order ? 16 : 1, graph.weight_bounds, stop,
        [&](auto... block) { return IncrementalFieldSweep(problem, &graph, nullptr, block...); });
  std::vector<float> biases(problem.positions);
  for (const Group& group : problem.groups)
    for (int p = group.begin; p < group.end; p++) biases[p] = problem.bias(group, 0, p);
  if (const auto int8_weights = Int8Weights::of(problem, graph, biases))
    return run_blocks(problem, work, LANES, graph.weight_bounds, stop, [&](auto... block) {
      return Int8Sweep(problem, graph, biases, *int8_weights, block...);
    });
  const TiledWeights tiled_weights(problem, graph);
  run_blocks(problem, work, LANES, graph.weight_bounds, stop, [&](auto... block) {
    return FloatSweep(problem, graph, biases, tiled_weights, block...);
  });
}

// Call `compute`, and return null or its error message.
template <class Compute>
const char* error_of(Compute compute) {
  thread_local std::string message;
  try {
    compute();
    return nullptr;
  } catch (const std::bad_alloc&) {
    return "the native kernel ran out of memory";
  } catch (const std::exception& error) {
    return (message = error.what()).c_str();
  }
}

// A run within a compiled program, which nothing can stop.
struct UninterruptedRun {
  Reader in, out;

  void run() { ::run(Problem(in, out), StopFlag{false}); }
};

namespace ffi = xla::ffi;

template <class Kernel>
ffi::Error call_from_xla(ffi::ThreadPool pool, ffi::RemainingArgs arguments,
                         ffi::RemainingRets results) {
  std::vector<Array> in, out;
  for (size_t k = 0; k < arguments.size(); k++)
    if (auto buffer = arguments.get<ffi::AnyBuffer>(k); buffer.has_value())
      in.push_back({buffer->untyped_data(), int64_t(buffer->size_bytes())});
  for (size_t k = 0; k < results.size(); k++)
    if (auto buffer = results.get<ffi::AnyBuffer>(k); buffer.has_value())
      out.push_back({(*buffer)->untyped_data(), int64_t((*buffer)->size_bytes())});
  schedule_on_pool = [&](std::function<void()> job) { pool.Schedule(std::move(job)); };
  const char* message =
      error_of([&] { Kernel{Reader(in.data(), in.size()), Reader(out.data(), out.size())}.run(); });
  schedule_on_pool = nullptr;
  return message ? ffi::Error::InvalidArgument(message) : ffi::Error::Success();
}

}  // namespace

// Returns null or an error message. Another thread may set `stop`, to abandon the run.
EXPORTED const char* bmjax_run(const Array* arguments, int64_t argument_count, const Array* results,
                               int64_t result_count, const StopFlag* stop) {
  return error_of(
      [&] { run(Problem({arguments, argument_count}, {results, result_count}), *stop); });
}

#pragma GCC visibility push(default)
XLA_FFI_DEFINE_HANDLER_SYMBOL(
    bmjax_chains, call_from_xla<UninterruptedRun>,
    ffi::Ffi::Bind().Ctx<ffi::ThreadPool>().RemainingArgs().RemainingRets());
XLA_FFI_DEFINE_HANDLER_SYMBOL(
    bmjax_sparse_product, call_from_xla<SparseProduct>,
    ffi::Ffi::Bind().Ctx<ffi::ThreadPool>().RemainingArgs().RemainingRets());
XLA_FFI_DEFINE_HANDLER_SYMBOL(
    bmjax_pair_counts, call_from_xla<PairCounts>,
    ffi::Ffi::Bind().Ctx<ffi::ThreadPool>().RemainingArgs().RemainingRets());
#pragma GCC visibility pop

// Returns 2 if this processor has AVX-512, 1 if it has only AVX2, and 0 otherwise. Call it in the
// portable build, which is the only one that is safe to run before the answer is known.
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
