//! Takes one step of a history.

use super::{certificates, cluster, control_plane_faults, ingress, instances, jobs, machine_faults, nodes, vault};
use crate::history::{Move, Step};
use crate::violation::Verdict;
use crate::world::World;

pub(crate) fn play(step: &Step, world: &mut World) -> Verdict {
    let random = &mut fastrand::Rng::with_seed(step.seed);
    let job = &step.job;
    // A machine that was replaced is out of the game, and its successor is in.
    let node = world.machines[step.machine % world.machines.len()]
        .host
        .plan
        .node
        .clone();
    let machine = world.machines.iter().position(|one| {
        one.host.plan.node == node && !one.host.is_dead() && !world.causes.twins.contains(&one.host.number)
    });
    match (step.what, machine) {
        (Move::Release, _) => return jobs::release(world, job, random),
        (Move::BreakRelease, _) => return jobs::break_release(world, job, random),
        (Move::BreakCheck, _) => return jobs::break_check(world, job),
        (Move::EditPolicies, _) => return jobs::edit_policies(world, job, random),
        (Move::Resize, _) => return jobs::resize(world, job, random),
        (Move::Undo, _) => return jobs::undo(world, job),
        (Move::Scale, _) => return jobs::scale(world, job, random),
        (Move::StopAndStart, _) => return jobs::stop_and_start(world, job, random),
        (Move::Mistype, _) => return jobs::mistype(world, job, random),
        (Move::Trespass, _) => return jobs::trespass(world, job, random),
        (Move::ErringRelease, _) => return ingress::release_erring(world, job, random),
        (Move::Reroute, _) => return ingress::reroute(world, job, random),
        (Move::ShareHost, _) => return ingress::share_host(world, random),
        (Move::BreakPoststart, _) => return jobs::break_poststart(world, job),
        (Move::DeleteAndApply, _) => jobs::delete_and_apply(world, job, random),
        (Move::RunAgain, _) => jobs::run_again(world, job),
        (Move::Pause, _) => jobs::pause(world, job, random),
        (Move::Promote, _) => jobs::promote(world, job),
        (Move::ChangeSetting, _) => instances::change_setting(world, job, false, random),
        (Move::BreakSetting, _) => instances::change_setting(world, job, true, random),
        (Move::DeleteSetting, _) => instances::delete_setting(world, job, random),
        (Move::PushImage, _) => instances::push_image(world, random),
        (Move::Evict, _) => instances::evict(world, job, random),
        (Move::DeleteAllocation, _) => instances::delete_allocation(world, job, random),
        (Move::RestartTasks, _) => instances::restart_tasks(world, job, random),
        (Move::RelocateVolume, _) => instances::move_volume(world, &node, random),
        (Move::ReleaseVolume, _) => instances::release_volume(world, random),
        (Move::RecreateVolume, _) => instances::recreate_volume(world, job, random),
        (Move::Drain, _) => nodes::drain(world, &node, random),
        (Move::Cordon, _) => nodes::cordon(world, &node),
        (Move::Relabel, _) => nodes::relabel(world, &node, random),
        (Move::DeleteNode, _) => nodes::delete(world, &node),
        (Move::AddNode, _) => nodes::add(world),
        (Move::RotateKeys, _) => cluster::rotate_keys(world, random),
        (Move::Restore, _) => return cluster::restore(world, random),
        (Move::UpgradeServer, _) => cluster::upgrade_servers(world, random),
        (Move::UseWhatIsNew, _) => cluster::use_what_is_new(world, job, random),
        (Move::ServerFault, _) => control_plane_faults::of_server(world, random),
        (Move::ControllerFault, _) => control_plane_faults::of_controller(world, random),
        (Move::StoreFault, _) => control_plane_faults::of_store(world, random),
        (Move::Outage, _) => control_plane_faults::outage(world, random),
        (Move::ControllersAway, _) => control_plane_faults::controllers_away(world, random),
        (Move::ControlPlaneClock, _) => control_plane_faults::step_clock(world, random),
        (Move::CloudIsFlaky, _) => control_plane_faults::flaky_cloud(world, random),
        (Move::BeginOrders, _) => certificates::begin_orders(world, random),
        (Move::ProxyFault, _) => ingress::of_proxy(world, random),
        (Move::TaskCrashes, _) => machine_faults::crash_task(world, job, random),
        (Move::SealVault, _) => vault::seal(world, random),
        (Move::EndCredentials, _) => vault::end_credentials(world, random),
        (_, None) => {}
        (Move::UpgradeAgent, Some(machine)) => cluster::upgrade_agent(world, machine),
        (Move::NodeClock, Some(machine)) => machine_faults::step_clock(world, machine, random),
        (Move::AgentRestart, Some(machine)) => machine_faults::restart_agent(world, machine, random),
        (Move::Reboot, Some(machine)) => machine_faults::reboot(world, machine, random),
        (Move::NodeDies, Some(machine)) => machine_faults::die(world, machine, random),
        (Move::MachineIsReplaced, Some(machine)) => machine_faults::replace(world, machine, random),
        (Move::Partition, Some(machine)) => machine_faults::partition(world, machine, random),
        (Move::FullDisk, Some(machine)) => machine_faults::fill_disk(world, machine, random),
        (Move::DockerAway, Some(machine)) => machine_faults::lose_docker(world, machine, random),
        (Move::StateIsLost, Some(machine)) => machine_faults::lose_state(world, machine, random),
        (Move::StateIsCloned, Some(machine)) => machine_faults::clone_state(world, machine, random),
    }
    Ok(())
}
