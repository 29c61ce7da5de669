//! The cost of many parents. `scripts/bench.sh simulation` runs it at two sizes, and compares.

use serde_json::json;

use super::{objects, simulate, wait, world::World};

#[test]
fn a_tenth_of_the_secrets_wake_a_tenth_of_the_parents() {
    let parents: usize =
        std::env::var("LANYARD_PARENTS").map_or(100, |count| count.parse().unwrap());
    let secret = |number: usize| format!("secret-{number}");
    simulate(async {
        let mut world = World::new(0, &[objects::stamping_tracker()]).await;
        for number in 0..parents / 10 {
            world.replace(&objects::secret(&secret(number), "one")).await;
        }
        for number in 0..parents {
            let hits = json!([secret(number / 10)]);
            world.replace(&objects::parent("Database", &format!("parent-{number}"), &hits)).await;
        }
        world.start().await;
        let rest = 60 + parents as u64 / 40;
        wait(rest).await;
        let installed = world.network.api.version();
        for number in (0..parents / 10).step_by(10) {
            world.rotate(&secret(number), "two").await;
        }
        wait(rest).await;
        let count = |plural| {
            world.writes().skip(installed).filter(|it| it.address.plural == plural).count()
        };
        assert_eq!(
            ["secrets", "databases", "events"].map(count),
            [parents / 100, parents / 10, parents / 10]
        );
    });
}
