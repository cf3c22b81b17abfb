// The native back end's entry point. It chooses a sweep, and shares blocks of chains among threads.
#include "bit_sweep.h"
#include "blocks.h"
#include "cluster_sweep.h"
#include "float_sweep.h"
#include "incremental_field_sweep.h"
#include "int8_sweep.h"
#include "pair_counts.h"
#include "potts_sweep.h"
#include "sparse_product.h"
#include "term_sweep.h"
#include "threads.h"
#include "word_sweep.h"
#include "xla/ffi/api/ffi.h"

#define EXPORTED extern "C" __attribute__((visibility("default")))

namespace {

// Weights are rounded only if none is larger, so that rounding moves none by more than 0.004.
constexpr float MAX_WEIGHT_TO_ROUND = 16;

// A run that is ready to start, but for the choice of a sweep.
struct Runner {
  const Problem& problem;
  const StopFlag& stop;
  double work;  // In clock cycles.

  // Run all the chains in sweeps of at most `max_chains`, which are made from these `weights`. The
  // blocks are of equal size, so that the threads finish together.
  template <class Sweep, class... Weights>
  void run(int max_chains, const std::vector<float>& weight_bounds,
           const Weights&... weights) const {
    // Among several sweeps, ladders leave few lanes empty.
    const int bundle = problem.bundle(), sweeps = max_chains % bundle ? 4 : 1;
    const int threads = threads_for(problem.threads, work);
    const int64_t bundles = (problem.chains + bundle - 1) / bundle;
    const int64_t in_round = std::max(1, sweeps * max_chains / bundle) * int64_t(threads);
    const int64_t blocks = std::min(bundles, (bundles + in_round - 1) / in_round * threads);
    std::vector<int64_t> starts;
    for (int64_t block = 0; block < blocks; block++)
      starts.push_back(bundles * block / blocks * bundle);
    run_blocks(
        starts, *std::max_element(weight_bounds.begin(), weight_bounds.end()),
        [&](auto... chains) { return Block<Sweep>(problem, chains..., max_chains, weights...); });
  }

  // A block of bits holds consecutive chains whose numbers fall in one plane.
  void run_in_bits(const BitWeights& weights) const {
    std::vector<int64_t> starts;
    for (int64_t c = 0; c < problem.chains; c++) {
      const uint32_t number = problem.seeds[c][2];
      require(number % problem.rungs == c % problem.rungs, "seeds");
      if (c && number % LaneMap{problem.rungs}.chains_in_plane() &&
          number == problem.seeds[c - 1][2] + 1)
        continue;
      require(c % problem.rungs == 0, "seeds");
      starts.push_back(c);
    }
    run_blocks(starts, 0, [&](auto... chains) { return BitSweep(problem, weights, chains...); });
  }

  template <class MakeBlock>
  void run_blocks(std::vector<int64_t> starts, float max_weight_bound, MakeBlock make_block) const {
    starts.push_back(problem.chains);
    in_parallel(threads_for(problem.threads, work), starts.size() - 1, [&](int64_t block) {
      if (stop.load(std::memory_order_relaxed)) return;
      const int64_t first = starts[block];
      const int count = starts[block + 1] - first;
      for (int c = 0; c < count; c++) problem.initialise(first + c);
      run_block(problem, make_block(first, count), first, count, max_weight_bound, stop);
    });
  }
};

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
    const double entry_cost = problem.has_one_hot_units ? 40 : 9;
    incremental =
        chains * (cycles * (100 + entry_cost * size + all_rows_cost / 6) + all_rows_cost / 2);
    in_lanes += problem.sparse ? 0 : 15 * weight_count;
  }
};

template <class Weight>
void run_potts_model(const Runner& runner, const Costs& costs, float max_weight) {
  const Problem& problem = runner.problem;
  PottsWeights<Weight> weights(problem, max_weight);
  in_parallel(threads_for(problem.threads, costs.weight_count), weights.units.size(),
              [&](int64_t unit) { weights.fill(unit); });
  // A cycle of a block must be short enough for Ctrl-C.
  const double max_chains = 8e9 / (double(problem.size) * weights.units.size());
  runner.run<PottsSweep<Weight>>(
      std::clamp<double>(max_chains, WIDTH, PottsSweep<Weight>::MAX_CHAINS), {max_weight}, weights);
}

// Run with a chain in each lane of bytes or of floats. `step` is the weights' `common_step`.
void run_in_lanes(const Runner& runner, const Graph& graph, float step) {
  const Problem& problem = runner.problem;
  std::vector<float> biases(problem.positions);
  for (const Group& group : problem.groups)
    for (int p = group.begin; p < group.end; p++) biases[p] = problem.bias(group, 0, p);
  if (step > 0 && !problem.temperatures_differ)
    if (const auto weights = Int8Weights::of(problem, graph, biases, step))
      return runner.run<Int8Sweep>(LANES, graph.weight_bounds, graph, biases, *weights);
  runner.run<FloatSweep>(LANES, graph.weight_bounds, graph, biases, TiledWeights(problem, graph));
}

void run_with_terms(const Problem& problem, const StopFlag& stop) {
  const Graph graph(problem);
  const double visits =
      20. * problem.size + graph.row_starts.back() + 4 * problem.terms.member_count;
  const double turns =
      problem.random_order ? problem.chains : std::ceil(problem.chains / double(LANES));
  const Runner runner{problem, stop, 2 * visits * turns * (problem.cycles() + 1)};
  runner.run<TermSweep>(LANES, {0}, graph, Memberships(problem));
}

// Lay the weights out for the cheapest sweep that suits the problem, and run it.
void run(Problem problem, const StopFlag& stop) {
  if (problem.terms.count) return run_with_terms(problem, stop);
  const bool binary_in_sequence = !problem.random_order && !problem.has_one_hot_units;
  const bool has_codes = std::any_of(problem.groups.begin(), problem.groups.end(),
                                     [](const Group& group) { return group.codes; });
  const bool suits_lanes =
      binary_in_sequence || (!problem.random_order && problem.sparse && !has_codes);
  const Costs costs(problem);
  const bool in_lanes = suits_lanes && problem.shared_biases && costs.in_lanes < costs.incremental;
  const double device_share = double(problem.chains) / std::max(problem.total_chains, 1);
  Runner runner{problem, stop, (in_lanes ? costs.in_lanes : costs.incremental) * device_share};
  const bool moves_clusters = problem.update >= CLUSTER_UPDATE;
  const bool mostly_linked = 4 * costs.weight_count >= double(problem.size) * problem.size;
  if (problem.has_one_hot_units && !moves_clusters && mostly_linked && is_potts_model(problem)) {
    const float max_weight = max_dense_weight(problem);
    return problem.may_round && max_weight <= MAX_WEIGHT_TO_ROUND
               ? run_potts_model<int16_t>(runner, costs, max_weight)
               : run_potts_model<float>(runner, costs, max_weight);
  }
  for (const Link& link : problem.links) require(!link.is_folded, "states for a folded block");
  if (moves_clusters) {
    runner.work =
        double(problem.chains) * problem.cycles() * (20 * problem.size + 5 * costs.weight_count);
    return runner.run<ClusterSweep>(problem.update == HOUDAYER_UPDATE ? 2 : 1, {0},
                                    EdgeArrays(problem));
  }
  if (WordWeights::suits(problem)) {
    const WordWeights weights(problem);
    return runner.run<WordSweep>(WordSweep::MAX_CHAINS, {weights.max_weight}, weights);
  }
  const bool suits_bits = BitSweep::suits(problem);
  const float step = suits_bits || (in_lanes && binary_in_sequence) ? common_step(problem) : 0;
  const bool in_graph = in_lanes || problem.sparse;
  if (in_graph || step > 0) {
    Graph graph(problem);
    if (problem.sparse && binary_in_sequence && problem.total_cycles >= 8)
      sort_by_colour(problem, graph);
    if (suits_bits && step > 0)
      if (const auto weights = BitWeights::of(problem, graph, step))
        return runner.run_in_bits(*weights);
    if (in_lanes) return run_in_lanes(runner, graph, step);
    if (in_graph)
      return runner.run<IncrementalFieldSweep>(problem.random_order ? 16 : 1, graph.weight_bounds,
                                               &graph, nullptr);
  }
  Matrix matrix(problem);
  in_parallel(threads_for(problem.threads, costs.weight_count), matrix.strips(),
              [&](int64_t strip) { matrix.fill(strip); });
  runner.run<IncrementalFieldSweep>(problem.random_order ? 16 : IncrementalFieldSweep::MAX_CHAINS,
                                    matrix.weight_bounds, nullptr, &matrix);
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

ffi::AnyBuffer buffer_in(ffi::AnyBuffer argument) { return argument; }
ffi::AnyBuffer buffer_in(ffi::Result<ffi::AnyBuffer> result) { return *result; }

// XLA's buffers. With a `run`, they are those of one run in a batch, or all if their batch is 1.
template <class Buffers>
std::vector<Array> arrays_of(const Buffers& buffers, int64_t run = -1) {
  std::vector<Array> arrays;
  for (size_t k = 0; k < buffers.size(); k++) {
    const auto entry = buffers.template get<ffi::AnyBuffer>(k);
    require(entry.has_value(), "arguments");
    const ffi::AnyBuffer buffer = buffer_in(*entry);
    const int64_t runs = run < 0 ? 1 : buffer.dimensions()[0], bytes = buffer.size_bytes() / runs;
    arrays.push_back({static_cast<char*>(buffer.untyped_data()) + run % runs * bytes, bytes});
  }
  return arrays;
}

template <class Kernel>
void run_kernel(const std::vector<Array>& in, const std::vector<Array>& out) {
  Kernel{Reader(in.data(), in.size()), Reader(out.data(), out.size())}.run();
}

template <class Compute>
ffi::Error on_pool(ffi::ThreadPool pool, Compute compute) {
  schedule_on_pool = [&](std::function<void()> job) { pool.Schedule(std::move(job)); };
  const char* message = error_of(compute);
  schedule_on_pool = nullptr;
  return message ? ffi::Error::InvalidArgument(message) : ffi::Error::Success();
}

template <class Kernel>
ffi::Error call_from_xla(ffi::ThreadPool pool, ffi::RemainingArgs in, ffi::RemainingRets out) {
  return on_pool(pool, [&] { run_kernel<Kernel>(arrays_of(in), arrays_of(out)); });
}

// The runs of a `vmap`, such as samples of a glass's disorder.
ffi::Error call_batch(ffi::ThreadPool pool, int32_t threads, ffi::RemainingArgs in,
                      ffi::RemainingRets out) {
  return on_pool(pool, [&] {
    const int64_t runs = buffer_in(*out.get<ffi::AnyBuffer>(0)).dimensions()[0];
    in_parallel(threads, runs, [&](int64_t run) {
      run_kernel<UninterruptedRun>(arrays_of(in, run), arrays_of(out, run));
    });
  });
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
XLA_FFI_DEFINE_HANDLER_SYMBOL(bmjax_batch, call_batch,
                              ffi::Ffi::Bind()
                                  .Ctx<ffi::ThreadPool>()
                                  .Attr<int32_t>("threads")
                                  .RemainingArgs()
                                  .RemainingRets());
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
