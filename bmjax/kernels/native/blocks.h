// A block of chains on its way through the temperatures: cycles, swaps and records.
//
// A sweep is a class that holds at most `MAX_CHAINS` chains, with four methods: `cycle` updates
// every unit once, `energies` gives the chains' energies, `save_best` remembers the states of some
// chains, and `write` copies the current or the best states out. A block has those methods too, and
// holds whole ladders, in which it can `swap` states, and whole pairs, which it can `measure`.
#pragma once

#include <deque>

#include "problem.h"

using StopFlag = std::atomic<bool>;

// A block made of any number of sweeps. A swap moves no state: two chains exchange their places,
// and with those their temperatures, their keys and their rows in the results.
template <class Sweep>
class Block {
 public:
  template <class... Weights>
  Block(const Problem& problem, int64_t first, int count, int max_chains, const Weights&... weights)
      : problem_(problem), first_(first), count_(count), chain_at_(count), energies_(count) {
    std::iota(chain_at_.begin(), chain_at_.end(), first);
    const int64_t parts = (count + max_chains - 1) / max_chains;
    for (int64_t part = 0; part <= parts; part++) starts_.push_back(count * part / parts);
    for (int k = 0; k < parts; k++)
      sweeps_.emplace_back(problem, weights..., first + starts_[k], starts_[k + 1] - starts_[k]);
  }

  void cycle(int64_t number, int stage, bool track_energy) {
    for (Sweep& sweep : sweeps_) sweep.cycle(number, stage, track_energy);
  }

  // The energies, by place.
  const double* energies(bool recompute) {
    for (size_t k = 0; k < sweeps_.size(); k++) {
      const double* energies = sweeps_[k].energies(recompute);
      for (int c = starts_[k]; c < starts_[k + 1]; c++)
        energies_[problem_.place[first_ + c] - first_] = energies[c - starts_[k]];
    }
    return energies_.data();
  }

  // Exchange the chains in the places c and c + 1, for each c in `hotter`.
  void swap(const std::vector<int>& hotter) {
    for (int c : hotter) {
      std::swap(problem_.place[chain_at_[c]], problem_.place[chain_at_[c + 1]]);
      std::swap(chain_at_[c], chain_at_[c + 1]);
      std::swap(energies_[c], energies_[c + 1]);
    }
  }

  // Call `record(place, magnetisation, overlap)` for each chain, as kernels/stepwise.py has them.
  template <class Record>
  void measure(Record record) const {
    write(problem_.states, false);
    const int size = problem_.size, rungs = problem_.rungs, width = problem_.value_count();
    for (int c = 0; c < count_; c++) {
      const int partner = c / rungs % 2 ? c - rungs : c + rungs < count_ ? c + rungs : c;
      const float *state = problem_.states[first_ + c], *other = problem_.states[first_ + partner];
      int unequal = 0, most = 0;
      for (int i = 0; i < size; i++) unequal += state[i] != other[i];
      for (int value = 0; value < width; value++) {
        int count = 0;
        for (int i = value; i < size; i += width) count += state[i] != 0;
        most = std::max(most, count);
      }
      const double units = size / width, q = width;
      if (width == 1) record(c, 2 * most / units - 1, 1 - 2 * unequal / units);
      if (width > 1)
        record(c, (q * most / units - 1) / (q - 1), 1 - q / (q - 1) * unequal / 2 / units);
    }
  }

  void save_best(const bool* improved) {
    for (size_t k = 0; k < sweeps_.size(); k++) sweeps_[k].save_best(improved + starts_[k]);
  }

  void write(const Table<float>& to, bool best) const {
    for (const Sweep& sweep : sweeps_) sweep.write(to, best);
  }

 private:
  const Problem& problem_;
  const int64_t first_;
  const int count_;
  std::deque<Sweep> sweeps_;
  std::vector<int> starts_;
  std::vector<int64_t> chain_at_;
  std::vector<double> energies_;
};

// The swaps of parallel tempering, and their tallies: see kernels/stepwise.py.
class Ladders {
 public:
  Ladders(const Problem& problem, int64_t first, int count)
      : problem_(problem), first_(first), count_(problem.tallies ? count : 0), tallies_(count_) {
    for (int c = 0; c < count_ && problem.first_tallies; c++) {
      const float* tally = problem.first_tallies[first + c];
      tallies_[c] = {tally[0], tally[1], tally[2]};
    }
    chances_.resize(round_up(count_, WIDTH));
  }

  // Returns the hotter place of each pair that swaps after this cycle.
  const std::vector<int>& choose_swaps(int64_t cycle, int stage, const double* energies) {
    const int rungs = problem_.rungs;
    for (int rung = 0; rung + 1 < rungs; rung++) {
      const double rise = 1. / problem_.temperature_of_rung(rung + 1, stage) -
                          1. / problem_.temperature_of_rung(rung, stage);
      for (int c = rung; c < count_; c += rungs)
        chances_[c] = std::min(rise * (energies[c + 1] - energies[c]), 0.);
    }
    for (int c = 0; c < count_; c += WIDTH)
      store(&chances_[c], exponential(load<Floats>(&chances_[c])));
    hotter_.resize(count_);
    int swaps = 0;
    for (int hottest = 0; hottest < count_; hottest += rungs) {
      const uint64_t key = stream_key(problem_.keys[first_ + hottest], cycle, START);
      for (int rung = cycle % 2; rung + 1 < rungs; rung += 2) {
        hotter_[swaps] = hottest + rung;
        swaps += int64_t(split_mix(key, rung) >> 24) * 0x1p-40f < chances_[hottest + rung];
      }
      chances_[hottest + rungs - 1] = -INF;
      for (int c = hottest; cycle >= problem_.total_cycles / 2 && c + 1 < hottest + rungs; c++)
        tallies_[c].swap_chances += chances_[c];
    }
    hotter_.resize(swaps);
    for (int c : hotter_) std::swap(tallies_[c].heading, tallies_[c + 1].heading);
    for (int c = 0; c < count_; c += rungs) {
      Tally &hottest = tallies_[c], &coldest = tallies_[c + rungs - 1];
      hottest.round_trips += std::exchange(hottest.heading, 1) < 0;
      coldest.heading = -std::abs(coldest.heading);
    }
    return hotter_;
  }

  void write() const {
    for (int c = 0; c < count_; c++) {
      float* to = problem_.tallies[first_ + c];
      to[0] = tallies_[c].heading, to[1] = tallies_[c].round_trips,
      to[2] = tallies_[c].swap_chances;
    }
  }

 private:
  struct Tally {
    float heading;
    double round_trips, swap_chances;
  };

  const Problem& problem_;
  const int64_t first_;
  const int count_;
  std::vector<Tally> tallies_;
  std::vector<float> chances_;
  std::vector<int> hotter_;
};

// A running energy drifts by rounding, so it is summed from scratch this often.
constexpr int MAX_STAGES_BETWEEN_ENERGY_SUMS = 64;

// Take the `count` chains from `first` on through all the temperatures, and write their results.
template <class Chains>
void run_block(const Problem& problem, Chains&& block, int64_t first, int count,
               float max_weight_bound, const StopFlag& stop) {
  std::vector<double> lowest(count, INF);
  const auto improved = std::make_unique<bool[]>(count);
  Ladders ladders(problem, first, count);
  const int rungs = problem.rungs;
  const bool needs_all_energies = problem.history || problem.best_states || rungs > 1;
  const bool track_energy = (needs_all_energies || problem.every == 1) && problem.repeats == 1;
  for (int stage = 0; stage < problem.stages; stage++) {
    int64_t cycle = problem.first_cycle + int64_t(stage) * problem.repeats;
    for (int repeat = 0; repeat < problem.repeats; repeat++) {
      if (stop.load(std::memory_order_relaxed)) return;
      block.cycle(cycle + repeat, stage, track_energy);
    }
    const bool is_measured = problem.measured && (stage + 1) % problem.every == 0;
    if (!needs_all_energies && !is_measured) continue;
    const double* energies = block.energies((stage + 1) % MAX_STAGES_BETWEEN_ENERGY_SUMS == 0);
    // If a huge weight was added and taken away again, a running energy has lost its digits.
    const float temperature = problem.temperature(first, stage);
    auto is_imprecise = [&](double energy) {
      return max_weight_bound > 256 * (std::abs(energy) + temperature);
    };
    if (max_weight_bound > 256 * temperature &&
        std::any_of(energies, energies + count, is_imprecise))
      block.energies(true);
    if (rungs > 1) block.swap(ladders.choose_swaps(cycle, stage, energies));
    for (int c = rungs - 1; problem.history && c < count; c += rungs)
      problem.history[(first + c) / rungs][stage] = energies[c] + problem.offset;
    if (is_measured) {
      auto record = [&](int c) {
        return problem.measured[first + c] + stage / problem.every * problem.quantities;
      };
      for (int c = 0; c < count; c++) record(c)[0] = energies[c] + problem.offset;
      if (problem.quantities > 1)
        block.measure([&](int c, double magnetisation, double overlap) {
          record(c)[1] = magnetisation, record(c)[2] = overlap;
        });
    }
    if (!problem.best_states) continue;
    for (int c = 0; c < count; c++) {
      improved[c] = energies[c] < lowest[c];
      lowest[c] = std::min(lowest[c], energies[c]);
    }
    if (std::count(&improved[0], &improved[0] + count, true)) block.save_best(&improved[0]);
  }
  block.write(problem.states, false);
  ladders.write();
  if (problem.best_states) block.write(problem.best_states, true);
  const double* energies = problem.energies ? block.energies(true) : nullptr;
  for (int c = 0; c < count; c++) {
    if (energies) *problem.energies[first + c] = energies[c] + problem.offset;
    if (problem.best_states) *problem.best_energies[first + c] = lowest[c] + problem.offset;
  }
}
