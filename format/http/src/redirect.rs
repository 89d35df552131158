//! Where a redirect leads. The `url` crate knows, but would bring Unicode tables into `fetch`.

use percent_encoding::{AsciiSet, CONTROLS, percent_encode};
use ureq::http::Uri;

/// What servers leave unescaped though they should not, besides all that is not ASCII.
const UNSAFE: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>').add(b'`');

/// Resolves a `Location` header against the URL that was asked for, as in RFC 3986, section 5.2.
pub fn follow(base: &Uri, location: &[u8]) -> Option<Uri> {
    let location = percent_encode(location, UNSAFE).to_string();
    let location = location.split('#').next()?;
    let scheme = base.scheme_str()?;
    let origin = format!("{scheme}://{}", base.authority()?);
    let has_scheme = location.split(['/', '?']).next()?.contains(':');
    let joined = match location.as_bytes() {
        _ if has_scheme => location.to_owned(),
        [] => return None,
        [b'/', b'/', ..] => format!("{scheme}:{location}"),
        [b'/', ..] => format!("{origin}{location}"),
        [b'?', ..] => format!("{origin}{}{location}", base.path()),
        _ => format!("{origin}{}/{location}", base.path().rsplit_once('/')?.0),
    };
    let joined: Uri = joined.parse().ok()?;
    let mut target = without_dot_segments(joined.path());
    target.extend(joined.query().into_iter().flat_map(|query| ["?", query]));
    let mut parts = joined.into_parts();
    parts.path_and_query = Some(target.parse().ok()?);
    let url = Uri::from_parts(parts).ok()?;
    matches!(url.scheme_str(), Some("http" | "https")).then_some(url)
}

/// Whether a secret that was meant for `first` may be sent to `next`.
pub fn may_share_secrets(first: &Uri, next: &Uri) -> bool {
    let is_same_server = first.scheme() == next.scheme() && first.port() == next.port();
    let is_upgrade = first.scheme_str() == Some("http") && next.scheme_str() == Some("https");
    first.host() == next.host() && (is_same_server || is_upgrade)
}

fn without_dot_segments(path: &str) -> String {
    let mut kept = Vec::new();
    for segment in path.split('/').skip(1) {
        match segment {
            "." => {}
            ".." => drop(kept.pop()),
            _ => kept.push(segment),
        }
    }
    if path.ends_with("/.") || path.ends_with("/..") {
        kept.push("");
    }
    format!("/{}", kept.join("/"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_of_location_is_resolved() {
        let base = Uri::from_static("http://me:pw@a.test/b/c/d?q");
        for (location, expected) in [
            ("HTTPS://x.test", Some("https://x.test/")),
            ("//x.test:8/y?z", Some("http://x.test:8/y?z")),
            ("/y/./z/../w", Some("http://me:pw@a.test/y/w")),
            (
                "y?u=http://x/../z#f",
                Some("http://me:pw@a.test/b/c/y?u=http://x/../z"),
            ),
            ("?z", Some("http://me:pw@a.test/b/c/d?z")),
            ("..", Some("http://me:pw@a.test/b/")),
            ("../../../../y", Some("http://me:pw@a.test/y")),
            ("/é %20//", Some("http://me:pw@a.test/%C3%A9%20%20//")),
            ("", None),
            ("file:///etc/shadow", None),
            ("ftp://x.test/", None),
            ("x.test:80", None),
            ("http://", None),
        ] {
            let url = follow(&base, location.as_bytes()).map(|url| url.to_string());
            assert_eq!(url.as_deref(), expected, "{location}");
        }
    }

    #[test]
    fn secrets_stay_with_their_server() {
        let shares =
            |first, next| may_share_secrets(&Uri::from_static(first), &Uri::from_static(next));
        assert!(shares("http://a.test/x", "http://a.test/y"));
        assert!(shares("http://a.test:8080", "https://a.test"));
        assert!(!shares("https://a.test", "http://a.test"));
        assert!(!shares("https://a.test", "https://a.test:8443"));
        assert!(!shares("https://a.test", "https://b.a.test"));
    }
}
