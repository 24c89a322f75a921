//! Masks passwords and tokens, since quoted lines end up in tickets.

use std::{borrow::Cow, sync::LazyLock};

use regex::Regex;

/// The named groups are what stands around a secret, and stays.
static SECRET: LazyLock<Regex> = LazyLock::new(|| {
    let patterns = concat!(
        r"(?i-u)(?<url>://[!-.0-9;-?A-~]*:)[!-.0-~]+(?<at>@)",
        r"|(?<user>://)[a-z0-9_-]{20,}(?<at2>@)",
        r"|(?<scheme>\b(?:bearer|authorization[ :='\x22]{1,4}(?:basic|token)) )[\w.~+/=-]{8,}",
        r#"|(?<name>(?:passw(?:or)?d|passphrase|secret|credentials?|signature|[?&]sig"#,
        r#"|(?:api|access|secret|private|account|auth)[_-]?key(?:_id)?|(?:[_?&"'-]|access|auth)token)"#,
        r#"\\?["']? ?[=:] ?\\?["']?|\btoken=["']?|--(?:[a-z]+[-_])*(?:password|token|key|secret) )"#,
        r#"(?:[!#-%(-+\--:<-\[\]-~]{4,})"#,
        r"|\b(?-i:(?:hf|gh[pousr]|github_pat|glpat|sk|xox[abp]|nvapi)[_-][\w-]{20,}|A[KS]IA[0-9A-Z]{16}",
        r"|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*)",
    );
    Regex::new(patterns).expect("the pattern is valid")
});

pub(super) fn masked(text: &str) -> Cow<'_, str> {
    SECRET.replace_all(text, "${url}${user}${scheme}${name}***${at}${at2}")
}

#[cfg(test)]
mod tests {
    use super::masked;

    #[test]
    fn secrets_are_masked_and_the_rest_stays() {
        for (line, expected) in [
            ("https://ci:p@ss@host/x", "https://ci:***@host/x"),
            ("redis://:hunter22@db:6379", "redis://:***@db:6379"),
            ("https://0123456789abcdef01234567@git/", "https://***@git/"),
            ("Bearer abc.def-12345 refused", "Bearer *** refused"),
            ("HF_TOKEN=abcd1234 run", "HF_TOKEN=*** run"),
            ("{'api_key': 'abcd1234'}", "{'api_key': '***'}"),
            ("--hf-token abcd1234 --n 3", "--hf-token *** --n 3"),
            ("?X-Amz-Signature=0a1b2c&x=1", "?X-Amz-Signature=***&x=1"),
            ("bad key hf_0123456789abcdefghijKL.", "bad key ***."),
            (
                "AWS_SECRET_ACCESS_KEY: a/b+c123",
                "AWS_SECRET_ACCESS_KEY: ***",
            ),
        ] {
            assert_eq!(masked(line), expected);
        }
        for line in [
            "tcp://192.0.2.1:29500 refused",
            "peer_nic: 192.0.2.13:15001@mlx5_7, dest_rkey: 2100330",
            "num_tokens=4096 max_tokens: 1024",
            "SyntaxError: unexpected token: else",
        ] {
            assert_eq!(masked(line), line);
        }
    }
}
