//! Prometheus's text format.

/// A page of gauges, whose names all start with `imprint_`.
#[derive(Default)]
pub struct Metrics {
    text: String,
    /// The gauge that samples are being added to.
    name: &'static str,
}

impl Metrics {
    /// Starts a gauge. It may stay without samples.
    pub fn gauge(&mut self, name: &'static str, help: &str) -> &mut Self {
        self.name = name;
        self.text += &format!("# HELP imprint_{name} {help}\n# TYPE imprint_{name} gauge\n");
        self
    }

    /// Adds a sample to the last gauge. A label's value may hold any character.
    pub fn sample(&mut self, labels: &[(&str, &str)], value: u64) -> &mut Self {
        let label = |(name, value): &(&str, &str)| {
            let value = value
                .replace('\\', r"\\")
                .replace('"', "\\\"")
                .replace('\n', r"\n");
            format!("{name}=\"{value}\"")
        };
        let labels = match labels {
            [] => String::new(),
            _ => format!(
                "{{{}}}",
                labels.iter().map(label).collect::<Vec<_>>().join(",")
            ),
        };
        self.text += &format!("imprint_{}{labels} {value}\n", self.name);
        self
    }

    pub fn into_text(self) -> String {
        self.text
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_label_stays_a_label() {
        let mut metrics = super::Metrics::default();
        metrics
            .gauge("up", "Whether it is up.")
            .sample(&[], 1)
            .sample(&[("a", "x\"}\n\\"), ("b", "y")], 0);
        let expected = "# HELP imprint_up Whether it is up.\n# TYPE imprint_up gauge\n\
                        imprint_up 1\nimprint_up{a=\"x\\\"}\\n\\\\\",b=\"y\"} 0\n";
        assert_eq!(metrics.into_text(), expected);
    }
}
