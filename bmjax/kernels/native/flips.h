// Updates on gaps that are kept up to date: of all kinds of unit, in both orders. Clamped units
// cost next to nothing.
#pragma once

#include "gaps.h"

class Flips : public Gaps {
 public:
  using Gaps::Gaps;

  void cycle(int64_t number, int stage, bool) {
    if (++age_ > MOST_AGE) refresh();
    for (int c = 0; c < count_; c++) chains_[c] = chain(c, number, stage);
    if (problem_.random_order)
      return problem_.metropolis ? in_random_order<true>() : in_random_order<false>();
    // After the last cycle, no one reads the gaps of the windows that have had their turn.
    const bool last = number + 1 - problem_.first_cycle == problem_.cycles() && !problem_.records();
    for (const Window& window : windows_) {
      const Group& group = problem_.groups[window.group];
      if (group.turn < 0) break;
      for (int c = 0; c < count_; c++) {
        if (window.binary)
          problem_.metropolis ? sweep<true>(chains_[c], window) : sweep<false>(chains_[c], window);
        if (!window.choices.empty()) choose_in(chains_[c], window);
        logged_[c + 1] = log_end_;
      }
      spread(window, {last ? 0 : window.near.begin, window.near.end});
    }
  }

 private:
  Keys keys(const Chain& chain, Stream stream) const {
    return Keys::of(stream_key(chain_keys_[chain.number], chain.cycle, stream));
  }

  // Whether flipping a binary unit gains more than `limit`.
  bool gains(const Chain& chain, int g, int p, float limit) {
    const float lead = chain.signs[p] * chain.gaps[p] - limit;
    if (__builtin_expect(std::abs(lead) > DRIFT * reach_[p], 1)) return lead > 0;
    return chain.signs[p] * exact_gap(chain, g, p) > limit;
  }

  // Call `visit(k)` for the vectors of `width` positions, at most a window, and gather their bits.
  template <class Visit>
  static uint64_t bits(int width, Visit visit) {
    uint64_t found = 0;
#pragma GCC unroll 16
    for (int k = 0; k < WINDOW; k += WIDTH)
      if (k < width) found |= uint64_t(visit(k)) << k;
    return found;
  }

  // A vector comparison finds the next binary unit that may flip.
  template <bool METROPOLIS>
  void sweep(const Chain& chain, const Window& window) {
    const Keys keys = Keys::of(chain.thresholds);
    const Floats temperature = splat(chain.temperature);
    const int g = window.group;
    for (int from = window.near.begin; from < window.own.end; from += WINDOW) {
      const int count = std::min(WINDOW, window.own.end - from), width = round_up(count, LINE);
      float *gaps = chain.gaps + from, *signs = chain.signs + from;
      uint64_t ahead = ~0ull >> (WINDOW - count) & ~0ull << std::max(window.own.begin - from, 0);
      ahead &= window.binary & bits(width, [&](int k) { return free(chain, from + k); });
      if (!ahead) continue;
      // A flip must gain more than its limit. One that gains less than its bar surely does not.
      alignas(64) float limits[WINDOW], bars[WINDOW], old_signs[WINDOW];
      for (int k = 0; k < width; k += 2 * WIDTH) {
        const auto [even, odd] = keys.pair(2 * iota() + from + k);
        const Words words[] = {zip<0>(even, odd), zip<WIDTH / 2>(even, odd)};
        for (int half = 0, j = k; half < 2 && j < width; half++, j += WIDTH) {
          const Floats noise = thresholds<METROPOLIS>(words[half], temperature);
          const Floats sign = load<Floats>(signs + j), limit = METROPOLIS ? -noise : sign * noise;
          store(old_signs + j, sign), store(limits + j, limit);
          store(bars + j, limit - DRIFT * load<Floats>(reach_ + from + j));
        }
      }
      auto gain = [&](int k, Floats gap) { return load<Floats>(old_signs + k) * gap; };
      auto stays = [&](int k, Floats gap) { return greater(load<Floats>(bars + k), gain(k, gap)); };
      auto staying = [&](int k) { return stays(k, load<Floats>(gaps + k)); };
      uint64_t due = ahead & ~bits(width, staying);
      if (graph_ || window.near.end - window.near.begin > WINDOW) {
        while (due) {
          const int k = __builtin_ctzll(due);
          if (gains(chain, g, from + k, limits[k])) flip(chain, g, window.near, from + k);
          due = window.linked ? ahead & ~1ull << k & ~bits(width, staying) : due & (due - 1);
        }
        continue;
      }
      // The same for a window of a matrix, with no wait for memory between two flips.
      const Matrix::Rows& rows = matrix_->groups[g];
      const float* first = matrix_->at(g, window.own.begin, rows.first_column);
      const int64_t stride = rows.stride, skipped = window.own.begin - from;
      const int column = from - rows.first_column;
      Change* log = &log_[log_end_];
      if (!window.linked) {
        const uint64_t sure = bits(width, [&](int k) {
          const Floats high = 2 * load<Floats>(limits + k) - load<Floats>(bars + k);
          return greater(gain(k, load<Floats>(gaps + k)), high);
        });
        for (uint64_t close = due & ~sure; close; close &= close - 1)
          if (const int k = __builtin_ctzll(close); !gains(chain, g, from + k, limits[k]))
            due ^= 1ull << k;
        for (; due; due &= due - 1) {
          const int k = __builtin_ctzll(due);
          signs[k] = -old_signs[k], *log++ = {first + (k - skipped) * stride, old_signs[k]};
        }
      }
      while (due) {
        const int k = __builtin_ctzll(due);
        const float sign = old_signs[k], *row = first + (k - skipped) * stride;
        ahead &= ~1ull << k, due &= due - 1;
        if (!gains(chain, g, from + k, limits[k])) continue;
        auto moved = [&](int j) {
          const Floats gap = load<Floats>(gaps + j) + sign * load<Floats>(row + column + j);
          store(gaps + j, gap);
          return stays(j, gap);
        };
        due = ahead & ~bits(width, moved);
        signs[k] = -sign, *log++ = {row, sign};
      }
      log_end_ = log - log_.data();
    }
  }

  // A bit for each free entry of the vector at `p`.
  static uint32_t free(const Chain& chain, int p) {
    return greater(Floats{}, load<Floats>(chain.locks + p));
  }

  void draw_choices(const Chain& chain, Span entries, Keys keys) {
    for (int p = entries.begin; p < entries.end; p += WIDTH) {
      if (!free(chain, p)) {
        store(&noise_[p], splat(-INF));
        continue;
      }
      const Floats noise = gumbel(keys.words(iota() + p), splat(chain.temperature));
      store(&noise_[p], load<Floats>(chain.locks + p) < 0 ? noise : -INF);
    }
  }

  void choose_in(const Chain& chain, const Window& window) {
    draw_choices(chain, window.near, keys(chain, CHOICES));
    for (Span unit : window.choices) choose(chain, window.group, window.near, unit);
  }

  // Draw the one entry of `unit` that is on, among the free ones. A code moves only if exactly one
  // of those is on, and that one's pull on its rivals ends when it gives way.
  void choose(const Chain& chain, int g, Span near, Span unit) {
    uint32_t loose = 0;
    int on = 0, active = unit.begin;
    for (int p = unit.begin; p < unit.end; p += WIDTH) {
      const uint32_t own = free(chain, p) & ((1u << std::min(WIDTH, unit.end - p)) - 1);
      const uint32_t lit = own & greater(Floats{}, load<Floats>(chain.signs + p));
      loose |= own, on += __builtin_popcount(lit), active = lit ? p + __builtin_ctz(lit) : active;
    }
    const bool code = problem_.groups[g].codes;
    if (!loose || (code && on != 1)) return;
    const float* pull = code && matrix_ && matrix_->groups[g].internal
                            ? matrix_->at(g, active, unit.begin)
                            : nullptr;
    // Each score is somewhere in a range, for the drift. Only one may reach the highest lower end.
    auto score = [&](int p, float side) {
      Floats gap = load<Floats>(chain.gaps + p);
      if (pull) gap -= load<Floats>(pull + (p - unit.begin));
      gap += side * DRIFT * (load<Floats>(reach_ + p) + larger(gap, -gap));
      return Ints(iota()) < unit.end - p ? gap + load<Floats>(&noise_[p]) : -INF;
    };
    Floats best = splat(-INF);
    for (int p = unit.begin; p < unit.end; p += WIDTH) best = larger(score(p, -1), best);
    best = greatest(best);
    int winner = active, rivals = 0;
    for (int p = unit.begin; p < unit.end; p += WIDTH) {
      const uint32_t close =
          ~greater(best, score(p, 1)) & ((1u << std::min(WIDTH, unit.end - p)) - 1);
      rivals += __builtin_popcount(close), winner = close ? p + __builtin_ctz(close) : winner;
    }
    if (rivals != 1 || (code && graph_)) {
      for (int p = unit.begin; !(code && graph_) && p < unit.end; p += WIDTH)
        for (uint32_t out = greater(best, score(p, 1)); out; out &= out - 1)
          if (const int q = p + __builtin_ctz(out); q < unit.end) noise_[q] = -INF;
      winner = exact_winner(chain, g, unit, {active, active + code});
    }
    if (winner < 0 || (on == 1 && winner == active)) return;
    if (on == 1) flip(chain, g, near, active);
    for (int p = unit.begin; on > 1 && p < unit.end; p++)
      if (chain.locks[p] < 0 && chain.signs[p] < 0 && p != winner) flip(chain, g, near, p);
    if (chain.signs[winner] > 0) flip(chain, g, near, winner);
  }

  // Gaps are subtracted before the noise is, so that the faint noise of T = 0 still breaks a tie.
  int exact_winner(const Chain& chain, int g, Span unit, Span without) {
    int winner = -1;
    double best = 0;
    for (int p = unit.begin; p < unit.end; p++) {
      if (noise_[p] == -INF) continue;  // clamped, or out of the running
      const double gap = exact_gap(chain, g, p, without);
      if (winner < 0 || gap - best > double(noise_[winner]) - noise_[p]) winner = p, best = gap;
    }
    return winner;
  }

  // The chains take turns, so that deciding which of them flip needs no branch.
  template <bool METROPOLIS>
  void in_random_order() {
    const int count = units_.size();
    Keys picks[MOST_CHAINS], noises[MOST_CHAINS];
    for (int c = 0; c < count_; c++)
      picks[c] = keys(chains_[c], PICKS), noises[c] = keys(chains_[c], THRESHOLDS);
    for (int from = 0; from < count; from += WIDTH) {
      uint32_t picked[MOST_CHAINS][WIDTH];
      float noise[MOST_CHAINS][WIDTH];
      for (int c = 0; c < count_; c++) {
        const Floats temperature = splat(chains_[c].temperature);
        store(picked[c], picks[c].words(iota() + from));
        store(noise[c], thresholds<METROPOLIS>(noises[c].words(iota() + from), temperature));
        // Picks that are uneven, by units / 2³² at most, leave the equilibrium as it is.
#pragma GCC unroll 1
        for (uint32_t& word : picked[c]) word = uint64_t(word) * uint32_t(count) >> 32;
      }
      for (int k = 0; k < std::min(WIDTH, count - from); k++) {
        auto limit = [&](int c, int p) {
          return METROPOLIS ? -noise[c][k] : chains_[c].signs[p] * noise[c][k];
        };
        int due[MOST_CHAINS], due_count = 0;
        for (int c = 0; c < count_; c++) {
          const int p = units_[picked[c][k]].own.begin;
          const float lead = chains_[c].signs[p] * chains_[c].gaps[p] - limit(c, p);
          due[due_count] = c;
          due_count += problem_.has_choices | !(lead < -DRIFT * reach_[p]);
        }
        for (int number = 0; number < due_count; number++) {
          const Chain& chain = chains_[due[number]];
          const Units& unit = units_[picked[chain.number][k]];
          const int p = unit.own.begin;
          if (unit.own.end > p + 1) {
            const uint64_t key = stream_key(chain_keys_[chain.number], chain.cycle, CHOICES);
            draw_choices(chain, unit.own, Keys::of(split_mix(key, from + k)));
            choose(chain, unit.group, {}, unit.own);
          } else if (chain.locks[p] < 0 && gains(chain, unit.group, p, limit(chain.number, p))) {
            flip(chain, unit.group, {}, p);
          }
        }
      }
    }
  }
};
