"""What vendors and people call each column."""

import re
import unicodedata
from functools import lru_cache

from event_panel.recipe import Prices

_SPELLINGS = {
    "date": "date dates datetime timestamp tradedate tradingdate tradingday pricedate datadate observationdate"
    " dlycaldt caldt",
    "asset": "asset ticker symbol tic permno security instrument stock code tscode sid",
    "open": "open pxopen openprice openprc dlyopen",
    "high": "high pxhigh highprice askhi dlyhigh",
    "low": "low pxlow lowprice bidlo dlylow",
    "close": "close closelast pxlast closeprice closingprice price lastprice last prc dlyprc dlyclose",
    "adj_close": "adjclose adjustedclose closeadj adjustedprice adjprice totreturnindexgrossdvds",
    "volume": "volume vol pxvolume dlyvol",
    "adj_volume": "adjvolume adjustedvolume",
    "split": "split splits splitratio stocksplits splitcoefficient splitfactor",
    "dividend": "dividend dividends exdividend dividendamount divcash",
    "return": "ret dlyret return returns dailyreturn dailyreturns totalreturn retx dlyretx",
    "price_factor": "cfacpr dlycumfacpr",
    "start": "start startdate from added dateadded listed listingdate",
    "end": "end enddate to thru removed dateremoved delisted delistingdate",
    "delisting_return": "delistingreturn dlret delret",
    "known_at": "knownat",
    "period": "period periodend periodending periodenddate fiscaldateending fiscalperiodend quarterend observationdate"
    " pends fpedats fiscalperiod",
    "announced_at": "announcedat",
    "event": "event",
    "source": "source",
    "value": "value",
}
# For each role, best first: `Close` wins over `Last`.
SPELLINGS = {role: words.split() for role, words in _SPELLINGS.items()}
FIELDS = tuple(role for role in Prices.roles if role not in ("date", "asset"))
BASES = ("adj_close", "close", "return")  # a price file needs one of them
KNOWN = frozenset(word for words in SPELLINGS.values() for word in words)


@lru_cache(maxsize=20_000)
def squeezed(header: str) -> str:
    """`Adj. Close`, `<ADJ_CLOSE>`, `5. adj close` and `Adj Close (USD)` are all `adjclose`."""
    bare = re.sub(r"^\d+\. |(?<=\w) *[(\[](?![Aa]dj)[^)\]]*[)\]] *$", "", unicodedata.normalize("NFKC", header))
    return re.sub(r"[\W_]", "", bare).casefold()


def column_key(header: str) -> str:
    """How a rule names a stream's column. Letter case does not count, and a space is `_`."""
    name = unicodedata.normalize("NFKC", header).replace("%", " pct ")
    return re.sub(r"[\W_]+", "_", name).strip("_").casefold()
