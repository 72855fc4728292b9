"""The page on which a pathologist reviews this site's prototypes."""
