// Sharing work among threads.
#pragma once

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>

// With fewer clock cycles of work than this, a thread costs more to start than it saves.
constexpr double MIN_CLOCKS_PER_THREAD = 3e5;

inline int threads_for(int max_threads, double clocks) {
  return std::clamp<double>(clocks / MIN_CLOCKS_PER_THREAD, 1, max_threads);
}

// Within a compiled program, this hands a job to one of XLA's threads, which are already running.
inline thread_local std::function<void(std::function<void()>)> schedule_on_pool;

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
    for (int64_t k = 1; k < std::min<int64_t>(threads, count); k++)
      schedule_on_pool ? schedule_on_pool(work) : std::thread(work).detach();
  } catch (const std::exception&) {  // The threads that did start do all the work.
  }
  work();
  std::unique_lock guard(shared->lock);
  shared->changed.wait(guard, [&] { return shared->finished == count; });
  if (shared->failure) std::rethrow_exception(shared->failure);
}
