// Sequential sweeps of a dense machine whose units are all categorical. A state is the entry that
// is on in each unit, and a unit's gaps are a sum of those entries' rows, which stay in cache while
// all the chains of a large block take their turn.
#pragma once

#include "problem.h"

// For each unit, the weights (entries + 1, its values padded to 8). The last row is zeros.
class Columns {
 public:
  struct Unit {
    int group, begin, width, padded;  // `begin` is an index
    int64_t offset;
  };
  std::vector<Unit> units;  // in the order of their turns

  static bool suit(const Problem& problem) {
    if (problem.random_order || problem.sparse || problem.size >= UINT16_MAX) return false;
    for (const Group& group : problem.groups)
      if (group.codes) return false;
    int count = 0;
    for (int i = 0; i < problem.size; i = problem.unit_end[i], count++)
      if (problem.unit_end[i] == i + 1) return false;
    if (problem.size < 4 * count) return false;  // most of a row would be padding
    for (int64_t c = 0; c < std::max(problem.start.rows, problem.clamp.rows); c++)
      if (!one_hot(problem, problem.start ? problem.start[c] : nullptr, problem.clamp[c]))
        return false;
    return true;
  }

  explicit Columns(const Problem& problem) : problem_(problem) {
    int64_t offset = 0;
    for (int g : problem.turns) {
      const Group& group = problem.groups[g];
      for (int i = group.first_index; i < group.first_index + group.size; i = problem.unit_end[i]) {
        const int width = problem.unit_end[i] - i;
        units.push_back({g, i, width, round_up(width, 8), offset});
        offset += int64_t(units.back().padded) * (problem.size + 1);
      }
    }
    values_ = Buffer<float>(offset);
    reach.resize(units.size());
  }

  const float* of(const Unit& unit) const { return &values_[unit.offset]; }

  void fill(int64_t number) {
    const Unit& unit = units[number];
    const Group& own = problem_.groups[unit.group];
    const int first = unit.begin - own.first_index, after = first + unit.width;
    float* rows = &values_[unit.offset];
    const int64_t size = int64_t(unit.padded) * (problem_.size + 1);
    std::fill_n(rows, size, 0);
    for (const Link& link : problem_.links) {
      const Group &down = problem_.groups[link.first], &across = problem_.groups[link.second];
      const bool internal = link.first == link.second;
      for (int64_t j = 0; link.second == unit.group && j < (internal ? first : down.size); j++)
        std::copy_n(link.weights + j * across.size + first, unit.width,
                    rows + (down.first_index + j) * unit.padded);
      if (const int from = internal ? after : 0; link.first == unit.group)
        transpose(link.weights + int64_t(first) * across.size + from, across.size,
                  rows + int64_t(across.first_index + from) * unit.padded, unit.padded, unit.width,
                  across.size - from);
    }
    Floats largest{};
    for (int64_t k = 0; k + WIDTH <= size; k += WIDTH)
      largest = larger(Floats(load<Words>(rows + k) & 0x7FFFFFFF), largest);
    reach[number] = greatest(largest)[0];
  }

  std::vector<float> reach;  // each unit's largest weight

 private:
  // Whether no unit can have two entries on.
  static bool one_hot(const Problem& problem, const float* start, const int8_t* known) {
    for (int i = 0; i < problem.size; i = problem.unit_end[i]) {
      int held = 0, free = 0, on = 0;
      for (int k = i, end = problem.unit_end[i]; k < end; k++)
        held += known[k] > 0, free += known[k] < 0;
      for (int k = i, end = problem.unit_end[i]; start && k < end; k++)
        on += (known[k] < 0) & (start[k] > 0.5f);
      if (on > 1 || held + (free > 0) > 1) return false;
    }
    return true;
  }

  const Problem& problem_;
  Buffer<float> values_;
};

class Choices {
 public:
  static constexpr int MOST_CHAINS = 1024;

  Choices(const Problem& problem, const Columns& columns, int64_t first, int count)
      : problem_(problem),
        columns_(columns),
        first_(first),
        count_(count),
        units_(columns.units.size()),
        active_(count * units_, problem.size),
        freedom_(count * units_),
        keys_(count),
        energies_(count) {
    int widest = 0;
    for (int c = 0; c < count; c++)
      for (int64_t u = 0; u < units_; u++) {
        const Unit& unit = columns.units[u];
        const float* state = problem.states[first + c] + unit.begin;
        const int8_t* known = problem.clamp[first + c] + unit.begin;
        int free = 0, on = 0;
        for (int k = 0; k < unit.width; k++) free += known[k] < 0, on += (state[k] > 0) * (k + 1);
        if (on) active_[c * units_ + u] = unit.begin + on - 1;
        freedom_[u * count + c] = !free ? HELD : free < unit.width ? PARTLY_FREE : FREE;
        widest = std::max(widest, round_up(unit.width, LINE));
      }
    best_ = active_;
    by_chain_.resize(WIDTH * widest), by_value_.resize(WIDTH * widest);
  }

  void cycle(int64_t number, int stage, bool) {
    for (int c = 0; c < count_; c++)
      keys_[c] = stream_key(problem_.key(first_ + c), number, CHOICES);
    for (int64_t u = 0; u < units_ && problem_.groups[columns_.units[u].group].turn >= 0; u++) {
      int chains[WIDTH], waiting = 0;
      for (int c = 0; c < count_; c++) {
        if (freedom_[u * count_ + c] != HELD) chains[waiting++] = c;
        if (waiting == WIDTH || (waiting && c + 1 == count_))
          update(u, stage, chains, std::exchange(waiting, 0));
      }
    }
  }

  // The energies. They follow the changes, unless `afresh`.
  const double* energies(bool afresh) {
    if (std::exchange(current_, true) && !afresh) return energies_.data();
    std::fill(energies_.begin(), energies_.end(), 0);
    for (int64_t u = 0; u < units_; u++) {
      const Unit& unit = columns_.units[u];
      for (int c = 0; c < count_; c++) {
        const uint16_t* active = &active_[c * units_];
        if (active[u] == problem_.size) continue;
        const float *column = columns_.of(unit) + (active[u] - unit.begin), *own = biases(unit, c);
        double sum = own ? own[active[u] - unit.begin] : 0;
        for (int64_t j = 0; j < u; j++) sum += column[int64_t(active[j]) * unit.padded];
        energies_[c] -= sum;
      }
    }
    return energies_.data();
  }

  void keep(const bool* better) {
    for (int c = 0; c < count_; c++)
      if (better[c]) std::copy_n(&active_[c * units_], units_, &best_[c * units_]);
  }

  void write(const Table<float>& to, bool best) const {
    for (int c = 0; c < count_; c++) {
      std::fill_n(to[first_ + c], problem_.size, 0);
      for (int64_t u = 0; u < units_; u++)
        if (const int i = (best ? best_ : active_)[c * units_ + u]; i < problem_.size)
          to[first_ + c][i] = 1;
    }
  }

 private:
  using Unit = Columns::Unit;
  enum Freedom : int8_t { HELD, PARTLY_FREE, FREE };

  const float* biases(const Unit& unit, int c) const {
    const Group& group = problem_.groups[unit.group];
    return group.biases ? group.biases[first_ + c] + (unit.begin - group.first_index) : nullptr;
  }

  // The weights' part of the gaps of a unit's values, from `from` on.
  template <int EIGHTS = 4>
  void add_up(const Unit& unit, const uint16_t* active, int from, float* gaps) const {
    constexpr int STEP = std::min(WIDTH, 8), VECTORS = EIGHTS * 8 / STEP;
    typedef float Some __attribute__((vector_size(4 * STEP)));
    for (const int64_t stride = unit.padded; from + 8 * EIGHTS <= stride; from += 8 * EIGHTS) {
      const float* rows = columns_.of(unit) + from;
      Some even[VECTORS] = {}, odd[VECTORS] = {};
      auto add = [&](Some* sums, int64_t entry) {
        for (int v = 0; v < VECTORS; v++) sums[v] += load<Some>(rows + entry * stride + v * STEP);
      };
      for (int64_t j = 1; j < units_; j += 2) add(even, active[j - 1]), add(odd, active[j]);
      if (units_ % 2) add(even, active[units_ - 1]);
      for (int v = 0; v < VECTORS; v++) store(gaps + from + v * STEP, even[v] + odd[v]);
    }
    if constexpr (EIGHTS > 1) add_up<EIGHTS - 1>(unit, active, from, gaps);
  }

  // Draw unit `u` in a few chains, each in a lane.
  void update(int64_t u, int stage, const int* chains, int count) {
    const Unit& unit = columns_.units[u];
    const int width = unit.width, stride = round_up(width, LINE);
    // Each chain asks for a part of the next unit's weights, if the chains will read most of them.
    const Unit& next = columns_.units[(u + 1) % units_];
    const int64_t lines = int64_t(problem_.size) * next.padded / LINE;
    const int64_t share = count_ * units_ > problem_.size ? lines / count_ + 1 : 0;
    Keys keys{};
    Floats temperature = splat(1);
    for (int lane = 0; lane < count; lane++) {
      const int c = chains[lane];
      float* gaps = &by_chain_[lane * stride];
      for (int64_t line = c * share; line < std::min(lines, (c + 1) * share); line++)
        __builtin_prefetch(columns_.of(next) + line * LINE, 0, 2);
      add_up(unit, &active_[c * units_], 0, gaps);
      if (const float* own = biases(unit, c))
        for (int k = 0; k < width; k++) gaps[k] += own[k];
      if (freedom_[u * count_ + c] == PARTLY_FREE)
        for (int k = 0; k < width; k++)
          if (problem_.clamp[first_ + c][unit.begin + k] >= 0) gaps[k] = -INF;
      keys.set(lane, keys_[c]), temperature[lane] = problem_.temperature(first_ + c, stage);
    }
    transpose(by_chain_.data(), stride, by_value_.data(), WIDTH, WIDTH, round_up(width, WIDTH));
    // With the best gap at 0, the faint noise of T = 0 still breaks a tie.
    Floats top = splat(-INF), best = splat(-INF);
    Ints winner = Ints{} - 1;
    for (int k = 0; k < width; k++) top = larger(load<Floats>(&by_value_[k * WIDTH]), top);
    for (int k = 0; k < width; k++) {
      const Words words = keys.words(uint32_t(problem_.position[unit.begin] + k));
      const Floats score = load<Floats>(&by_value_[k * WIDTH]) - top + gumbel(words, temperature);
      winner = score > best ? k : winner, best = larger(score, best);
    }
    for (int lane = 0; lane < count; lane++) {
      if (winner[lane] < 0) continue;  // no gap is a number
      uint16_t& active = active_[chains[lane] * units_ + u];
      const float* gaps = &by_chain_[lane * stride];
      const double old = active < problem_.size ? gaps[active - unit.begin] : 0;
      energies_[chains[lane]] -= gaps[winner[lane]] - old;
      active = unit.begin + winner[lane];
    }
  }

  const Problem& problem_;
  const Columns& columns_;
  const int64_t first_;
  const int count_;
  const int64_t units_;
  std::vector<uint16_t> active_, best_;  // (chains, units): an index, or the zeros' row for none
  std::vector<Freedom> freedom_;         // (units, chains)
  std::vector<uint64_t> keys_;
  std::vector<double> energies_;
  std::vector<float> by_chain_, by_value_;  // the gaps of the unit in hand
  bool current_ = false;
};
