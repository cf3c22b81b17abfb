// Sweeps of a machine with terms of any order, with one chain in each lane of floats.
//
// Term k adds -w_k max(0, c_k) to the energy, where c_k = Σ_i a_ki s_i - b_k: see machine/terms.py.
// Every chain keeps every count c_k, so an update visits only the terms of its own unit.
#pragma once

#include "lanes.h"

// The terms' members by position. Turning a member on raises its term's max(0, c) by
// sign(a) × clip(c + max(a, 0), 0, |a|), where c is the count without it.
struct Memberships {
  struct Member {
    int term;
    float factor, lift, reach, gain;  // a, max(a, 0), |a|, and w × sign(a).
  };
  std::vector<int64_t> starts;
  std::vector<Member> members;
  std::vector<float> no_biases;  // `TermSweep` adds them itself, since each chain may have its own.

  explicit Memberships(const Problem& problem)
      : starts(problem.positions + 2),
        members(problem.terms.member_count),
        no_biases(problem.positions) {
    const Terms& terms = problem.terms;
    for (int64_t m = 0; m < terms.member_count; m++)
      starts[problem.position[terms.entries[m]] + 2]++;
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    for (int64_t m = 0; m < terms.member_count; m++) {
      const float factor = terms.factors[m], weight = terms.weights[terms.numbers[m]];
      members[starts[problem.position[terms.entries[m]] + 1]++] = {
          terms.numbers[m], factor, std::max(factor, 0.f), std::abs(factor),
          factor > 0 ? weight : -weight};
    }
  }

  template <class Visit>
  __attribute__((always_inline)) void for_each(int p, Visit visit) const {
    const Member *member = members.data() + starts[p], *end = members.data() + starts[p + 1];
    for (; member < end; member++) visit(*member);
  }
};

class TermSweep : public ChainLanes<TermSweep, float> {
 public:
  TermSweep(const Problem& problem, const Graph& graph, const Memberships& memberships,
            int64_t first, int count)
      : ChainLanes(problem, graph, memberships.no_biases, first, count, 1, 0),
        memberships_(memberships),
        counts_(problem.terms.count),
        lane_biases_(problem.positions) {
    for (const Group& group : problem.groups)
      for (int p = group.begin; p < group.end; p++)
        for (int lane = 0; lane < LANES; lane++)
          lane_biases_[p][lane / WIDTH][lane % WIDTH] = problem.bias(group, chain(lane), p);
    for (int g : problem.group_order)
      for (int p = problem.groups[g].begin; p < problem.groups[g].end; p += units_.back().width)
        units_.push_back({p, problem.unit_end[problem.index[p]] - problem.index[p],
                          problem.groups[g].turn >= 0});
    count_afresh();
  }

  void cycle(int64_t number, int stage, bool) {
    if (number && number % CYCLES_BETWEEN_RECOUNTS == 0) count_afresh();
    start_cycle(number, stage);
    const uint32_t count = units_.size();
    if (!problem_.random_order) {
      for (uint32_t k = 0; k < count && units_[k].moves; k++) update(units_[k], k, ALL_LANES);
      return;
    }
    // The chains pick different units, so they take turns.
    for (int lane = 0; lane < count_; lane++) {
      const uint64_t key = stream_key(problem_.key(chain(lane)), number, PICKS);
      for (uint32_t k = 0; k < count; k++)
        if (const Unit unit = units_[(split_mix(key, k) >> 32) * count >> 32]; unit.moves)
          update(unit, k, lane);
    }
  }

  const double* energies(bool recompute) {
    if (recompute) count_afresh();
    ChainLanes::energies(true);
    Row falls = {};
    // Only a few numbers are added up in float32 at a time.
    auto add = [&](int64_t number, auto fall_in) {
      for (int v = 0; v < VECTORS; v++) falls[v] += fall_in(v);
      if (number % TILE == 0) lower_energies(std::exchange(falls, Row{}));
    };
    for (const Group& group : problem_.groups)
      for (int p = group.begin; p < group.end; p++)
        add(p, [&](int v) { return lane_biases_[p][v] * state(p, v); });
    for (int64_t k = 0; k < problem_.terms.count; k++)
      add(k, [&](int v) { return problem_.terms.weights[k] * maximum(counts_[k][v], Floats{}); });
    lower_energies(falls);
    return energies_;
  }

 private:
  using Member = Memberships::Member;
  static constexpr int CYCLES_BETWEEN_RECOUNTS = 64;  // Factors that are not whole make them drift.

  struct Unit {
    int first, width;
    bool moves;
  };

  Floats state(int p, int v) const { return load<Floats>(&states_[at(p) + v * WIDTH]); }

  void count_afresh() {
    for (int64_t k = 0; k < problem_.terms.count; k++)
      counts_[k].fill(splat(-problem_.terms.thresholds[k]));
    for (int p = 0; p < problem_.positions; p++) add_to_counts(p, states_at(p, 1));
  }

  Row states_at(int p, float sign) const {
    Row states;
    for (int v = 0; v < VECTORS; v++) states[v] = sign * state(p, v);
    return states;
  }

  __attribute__((always_inline)) void add_to_counts(int p, const Row changes) {
    Row* counts = counts_.data();
    memberships_.for_each(p, [&](const Member member) {
      for (int v = 0; v < VECTORS; v++) counts[member.term][v] += member.factor * changes[v];
    });
  }

  // The local fields of the entry at `p`, of which the counts hold `counted`.
  __attribute__((always_inline)) Row local_fields(int p, const Row counted) const {
    Row fields = neighbour_sum(states_.data(), p);
    const Row* counts = counts_.data();
    for (int v = 0; v < VECTORS; v++) fields[v] += lane_biases_[p][v];
    memberships_.for_each(p, [&](const Member& member) {
      for (int v = 0; v < VECTORS; v++) {
        const Floats count = counts[member.term][v] + (member.lift - member.factor * counted[v]);
        fields[v] += member.gain * minimum(maximum(count, Floats{}), splat(member.reach));
      }
    });
    return fields;
  }

  // Update `unit` in one lane or in all, with the random words of number `counter`.
  void update(Unit unit, uint32_t counter, int lane) {
    if (unit.width == 1)
      return problem_.update == METROPOLIS_UPDATE ? update_binary<true>(unit.first, counter, lane)
                                                  : update_binary<false>(unit.first, counter, lane);
    if (values_.size() < size_t(unit.width)) values_.resize(unit.width);
    const int end = unit.first + unit.width;
    for (int p = unit.first; p < end; p++) add_to_counts(p, states_at(p, -1));
    for (int p = unit.first; p < end; p++) values_[p - unit.first].fields = local_fields(p, Row{});
    draw_categorical(unit.first, unit.width, counter, lane);
    for (int p = unit.first; p < end; p++) add_to_counts(p, states_at(p, 1));
  }

  template <bool METROPOLIS>
  void update_binary(int p, uint32_t counter, int lane) {
    const Row old = states_at(p, 1), fields = local_fields(p, old);
    Row changes;
    uint32_t flipped = 0;
    for (int v = 0; v < VECTORS; v++) {
      const Floats temperature = load<Floats>(temperatures_ + v * WIDTH);
      const Floats noise = thresholds<METROPOLIS>(keys_[v].words(counter), temperature);
      const Floats drawn = is_on_after_update<METROPOLIS>(fields[v], noise, old[v]) ? splat(1) : 0;
      changes[v] = is_free(p, v, lane) ? drawn - old[v] : 0;
      store(&states_[at(p) + v * WIDTH], old[v] + changes[v]);
      flipped |= greater_bits(changes[v] * changes[v], Floats{});
    }
    if (flipped) add_to_counts(p, changes);
  }

  const Memberships& memberships_;
  Buffer<Row> counts_, lane_biases_;
  std::vector<Unit> units_;  // In the order of their updates.
};
