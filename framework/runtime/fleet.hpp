// A session's devices as its stages share them: their speed, their load, and their failures.
#pragma once

#include <atomic>

#include "devices/machine.hpp"
#include "scheduler/costs.hpp"
#include "scheduler/timeline.hpp"
#include "storage/fork.hpp"

namespace yoke {

// By device and the user's node, the measured time over the predicted one.
using Corrections = std::map<std::string, std::vector<float>>;

// Hold `mutex` for all but `surviving` and the Booking.
class Fleet {
 public:
  // Whoever has plans that hold memory on the devices.
  class Tenant {
   public:
    virtual double bytes_on(int device) const = 0;
    virtual bool needs(int device) const = 0;  // for a node that may go nowhere else
    virtual void leave(int device) = 0;        // drops every plan that uses it

   protected:
    ~Tenant() = default;
  };

  Fleet(const Options& options, std::shared_ptr<CompiledFile> compiled, Corrections corrections)
      : machine(options, std::move(compiled)), corrections_(std::move(corrections)) {}

  LongMutex mutex;
  Machine machine;
  std::vector<Tenant*> tenants;
  std::vector<std::string> notes;  // of failures

  // Whether it has any but the host's and that of the program's own kernels. If not, no plan is
  // compiled after the first.
  bool has_other_devices() const;
  // False for a device that nobody asked for and that cannot be opened; it then takes no work.
  bool try_open(int device);
  // From the cache, or else measured now. An emulated device is never timed.
  Speed speed(int device);
  // What is left of the device's memory for that tenant. A device that has run out of memory has
  // less to `spare` than it is allowed.
  double allowed(int device, const Tenant& tenant) const;
  double spare(int device, const Tenant& tenant) const;
  // Makes the other tenants that can do without the device leave it. False if there is none.
  bool make_room(int device, const Tenant& tenant);
  // The device had no room for a further plan, which its tenant can do without.
  void note_shortage(int device, const DeviceFailure& failure);
  // None if it has been closed since.
  std::optional<int> device_of(const DeviceFailure& failure) const;

  // Calls `work` again whenever a device fails that later plans can do without. Each failure makes
  // the tenants leave the device. With `once`, the first one is also thrown.
  template <class Work>
  auto surviving(Work work, bool once = false) {
    for (;;) {
      const int before = changes_;
      try {
        return work();
      } catch (const DeviceFailure& failure) {
        if (!recover(failure, before) || once) throw;
      }
    }
  }

  // The predicted time of one request, counted against its devices while it lasts.
  class Booking {
   public:
    // Chooses the schedule that would end first, behind those that are booked.
    Booking(Fleet& fleet, std::span<const Schedule> schedules);
    Booking(const Booking&) = delete;
    Booking& operator=(const Booking&) = delete;
    ~Booking();

    size_t chosen = 0;

   private:
    Fleet& fleet_;
    std::span<const double> loads_;
  };

 private:
  struct Record {
    std::shared_ptr<const Profile> profile;
    double proven_room = kNever;
    int shortages = 0;
  };

  bool recover(const DeviceFailure& failure, int changes_before);
  double held_by_others(int device, const Tenant* tenant) const;
  std::shared_ptr<const Profile> find_profile(int device);

  Corrections corrections_;
  std::map<int, Record> records_;
  std::atomic<int> changes_ = 0;
  BriefMutex backlog_mutex_;
  std::vector<double> backlog_;
};

}  // namespace yoke
